//! Makes a doc test of the Rust in each page of the manual.

#![cfg(all(doctest, feature = "suite"))]

#[doc = include_str!("../docs/counting.md")]
mod counting {}
#[doc = include_str!("../docs/guides/cap-spend.md")]
mod guides_cap_spend {}
#[doc = include_str!("../docs/guides/check-the-bill.md")]
mod guides_check_the_bill {}
#[doc = include_str!("../docs/guides/existing-agent.md")]
mod guides_existing_agent {}
#[doc = include_str!("../docs/guides/fleet.md")]
mod guides_fleet {}
#[doc = include_str!("../docs/guides/own-subscriber.md")]
mod guides_own_subscriber {}
#[doc = include_str!("../docs/guides/spend-less.md")]
mod guides_spend_less {}
#[doc = include_str!("../docs/guides/start.md")]
mod guides_start {}
#[doc = include_str!("../docs/guides/tenants.md")]
mod guides_tenants {}
#[doc = include_str!("../docs/guides/test-cost.md")]
mod guides_test_cost {}
#[doc = include_str!("../docs/guides/why-spend-jumped.md")]
mod guides_why_spend_jumped {}
#[doc = include_str!("../docs/reference/budgets.md")]
mod reference_budgets {}
#[doc = include_str!("../docs/reference/clients.md")]
mod reference_clients {}
#[doc = include_str!("../docs/reference/content.md")]
mod reference_content {}
#[doc = include_str!("../docs/reference/import.md")]
mod reference_import {}
#[doc = include_str!("../docs/reference/ledger.md")]
mod reference_ledger {}
#[doc = include_str!("../docs/reference/prices.md")]
mod reference_prices {}
#[doc = include_str!("../docs/reference/sockets.md")]
mod reference_sockets {}
#[doc = include_str!("../docs/reference/telemetry.md")]
mod reference_telemetry {}
