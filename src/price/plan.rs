use super::Rates;

/// What you pay for one provider, host or model, where the price lists do not know or are not your price.
///
/// A plan says whom it covers, may narrow that down, and sets [`rates`](Self::rates), a
/// [discount](Self::discount_percent) or [`free`](Self::free). The most specific plan
/// wins: a host with its port, then a host, then a provider, then a model alone; among those, one
/// that names a speed or a service tier, or the longest input; then the closest model.
///
/// In a file, each plan is a `[[plan]]` table:
///
/// ```toml
/// [[plan]]
/// host = "llm.example.com"
/// provider = "anthropic"   # who serves this host
/// discount = "20%"         # or: free = true
///
/// [[plan]]
/// provider = "openai"
/// model = "gpt-5*"
/// input = 1                # dollars per million tokens
/// cache_read = 0.1
/// output = 8
/// ```
#[derive(Clone, Debug)]
#[must_use = "a plan does nothing until it is given to `Prices::with_plan`"]
pub struct Plan {
    pub(super) host: Option<String>,
    pub(super) provider: Option<String>,
    pub(super) provider_is_custom: bool,
    pub(super) model: Option<String>,
    pub(super) service_tier: Option<String>,
    pub(super) speed: Option<String>,
    pub(super) rates: Option<Rates>,
    pub(super) discount_percent: Option<f64>,
    pub(super) above_input_tokens: Option<u64>,
    pub(super) allowance_spent: Option<bool>,
    pub(super) free: bool,
    pub(super) include_usage: Option<bool>,
}

impl Plan {
    pub(super) const BLANK: Self = Self {
        host: None,
        provider: None,
        provider_is_custom: false,
        model: None,
        service_tier: None,
        speed: None,
        rates: None,
        discount_percent: None,
        above_input_tokens: None,
        allowance_spent: None,
        free: false,
        include_usage: None,
    };

    /// Covers a known provider, in any usual spelling: `aws.bedrock`, `Bedrock`, `xAI`.
    pub fn provider(name: impl Into<String>) -> Self {
        Self::BLANK.served_by(name)
    }

    /// Covers a provider that this crate does not know, by the name that your spans give it.
    pub fn custom_provider(name: impl Into<String>) -> Self {
        Self { provider_is_custom: true, ..Self::provider(name) }
    }

    /// Covers a host: `llm.example.com` on any port, or `localhost:8080`. Of a URL, only the host
    /// and the port count.
    pub fn host(host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..Self::BLANK }
    }

    /// Covers a model whoever serves it, so also in spans that name no provider. The name is
    /// matched as for [`model`](Self::model). Any plan for a call's host or provider comes first.
    pub fn for_model(model: impl Into<String>) -> Self {
        Self::BLANK.model(model)
    }

    /// Names the provider behind a [`host`](Self::host). All calls to the host are recorded as
    /// that provider's, and get its prices.
    pub fn served_by(self, provider: impl Into<String>) -> Self {
        Self { provider: Some(provider.into()), ..self }
    }

    /// Whether OpenAI-style streams to a [`host`](Self::host) may be asked for their usage.
    pub fn include_usage(self, allowed: bool) -> Self {
        Self { include_usage: Some(allowed), ..self }
    }

    /// Narrows the plan to a model and its dated snapshots, or with a trailing `*` to every model
    /// that starts so. `gpt-5` covers `gpt-5-2025-08-07` but not `gpt-5-mini`.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Narrows the plan to responses that name this service tier, such as `flex`.
    pub fn service_tier(self, tier: impl Into<String>) -> Self {
        Self { service_tier: Some(tier.into()), ..self }
    }

    /// Narrows the plan to responses that name this speed, such as `fast`.
    pub fn speed(self, speed: impl Into<String>) -> Self {
        Self { speed: Some(speed.into()), ..self }
    }

    /// Narrows the plan to calls with more input than this, for a long-context rate.
    pub fn above_input_tokens(self, tokens: u64) -> Self {
        Self { above_input_tokens: Some(tokens), ..self }
    }

    /// Says whether the free allowance for searches is spent, which no response tells. They then
    /// cost their list price, or nothing.
    pub fn allowance_spent(self, is_spent: bool) -> Self {
        Self { allowance_spent: Some(is_spent), ..self }
    }

    /// Prices calls at your own rates.
    pub fn rates(self, rates: Rates) -> Self {
        Self { rates: Some(rates), ..self }
    }

    /// Takes a percentage, from 0 to 100, off the list price.
    pub fn discount_percent(self, percent: f64) -> Self {
        Self { discount_percent: Some(percent), ..self }
    }

    /// Makes calls cost a true zero, even those that report no counts.
    pub fn free(self) -> Self {
        Self { free: true, ..self }
    }
}
