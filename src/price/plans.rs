//! Plans that were checked, and the choice of the one that covers a call.

use super::{
    Plan, Rates, Unit,
    error::Fault,
    host::Host,
    lists::Lists,
    pattern::{Fit, Pattern},
};
use crate::model::{Name, Record, Usd};
use crate::provider::{self, canonical_provider};

#[derive(Clone, Debug, Default)]
pub(super) struct Plans {
    terms: Vec<(Selector, Terms)>,
    providers: ByHost<Name>,
    include_usage: ByHost<bool>,
}

/// What a plan says that its calls cost.
#[derive(Clone, Debug)]
pub(super) struct Terms {
    pub(super) is_free: bool,
    /// Of the list price, from 0 to 1.
    pub(super) share_paid: f64,
    /// With an input rate they replace the lists, and else they are laid over them.
    pub(super) rates: Rates,
    pub(super) allowance_spent: Option<bool>,
    pub(super) has_tier: bool,
    pub(super) has_speed: bool,
    pub(super) above_input_tokens: Option<u64>,
}

impl Plans {
    pub(super) fn add(&mut self, plan: Plan, lists: &Lists) -> Result<(), Fault> {
        let terms = checked_terms(&plan)?;
        let provider = checked_provider(&plan, lists)?;
        let has_settings =
            plan.include_usage.is_some() || plan.host.is_some() && provider.is_some();
        let channel = match (&plan.host, provider) {
            (Some(host), provider) => {
                let cause =
                    "`host` must be one host, such as \"example.com\" or \"localhost:8080\"";
                let host = Host::parse(host).ok_or_else(|| Fault::at("host", cause))?;
                self.providers.set(&host, provider, "provider")?;
                self.include_usage.set(&host, plan.include_usage, "include_usage")?;
                Channel::Host(host)
            }
            (None, _) if has_settings => {
                return Err(Fault::at("include_usage", "`include_usage` needs a `host`"));
            }
            (None, Some(provider)) => Channel::Provider(provider),
            (None, None) if plan.model.is_some() => Channel::Any,
            (None, None) => {
                return Err(Fault::of_plan("a plan needs a `provider`, a `host` or a `model`"));
            }
        };

        let is_narrowed = plan.model.is_some()
            || plan.service_tier.is_some()
            || plan.speed.is_some()
            || plan.above_input_tokens.is_some();
        let Some(terms) = terms else {
            let cause = "the plan sets no price: give it rates, a `discount` or `free = true`";
            return if has_settings && !is_narrowed { Ok(()) } else { Err(Fault::of_plan(cause)) };
        };
        let selector = Selector::new(channel, &plan)?;
        if self.terms.iter().any(|(earlier, _)| *earlier == selector) {
            return Err(Fault::of_plan("an earlier plan already prices the same calls"));
        }
        self.terms.push((selector, terms));
        Ok(())
    }

    pub(super) fn provider_for(&self, host: &str, port: Option<u16>) -> Option<&Name> {
        self.providers.get(host, port)
    }

    pub(super) fn include_usage(&self, host: &str, port: Option<u16>) -> Option<bool> {
        self.include_usage.get(host, port).copied()
    }

    /// The terms of the most specific plan that covers a call, with its number.
    pub(super) fn terms(&self, record: &Record, provider: Option<&str>) -> Option<(usize, &Terms)> {
        self.terms
            .iter()
            .enumerate()
            .filter_map(|(number, (selector, terms))| {
                Some((selector.fit(record, provider)?, (number, terms)))
            })
            .max_by(|(left, _), (right, _)| left.cmp(right))
            .map(|(_, terms)| terms)
    }
}

fn checked_terms(plan: &Plan) -> Result<Option<Terms>, Fault> {
    let rates = plan.rates.unwrap_or_default();
    let discount = plan.discount_percent;
    if let Some((unit, _)) = rates.iter().find(|(_, rate)| Usd::for_one_call(*rate).is_none()) {
        return Err(Fault::at(
            unit.as_str(),
            format!("`{unit}` must be between 0 and 10 million dollars"),
        ));
    }
    let has = |unit| rates.get(unit).is_some();
    let has_token_rates =
        [Unit::Input, Unit::CacheRead, Unit::CacheWrite, Unit::Output].into_iter().any(has);
    if (has_token_rates && discount.is_some())
        || (plan.free && (plan.rates.is_some() || discount.is_some()))
    {
        return Err(Fault::of_plan("a plan takes only one of rates, `discount` and `free`"));
    }
    if has_token_rates && !has(Unit::Input) {
        return Err(Fault::of_plan("a plan with rates needs an `input` rate"));
    }
    if discount.is_some_and(|percent| !(0.0..=100.0).contains(&percent)) {
        return Err(Fault::at("discount", "a discount must be between 0% and 100%"));
    }
    let sets_a_price = plan.free
        || discount.is_some()
        || plan.allowance_spent.is_some()
        || rates != Rates::default();
    Ok(sets_a_price.then_some(Terms {
        is_free: plan.free,
        share_paid: (100.0 - discount.unwrap_or(0.0)) / 100.0,
        rates,
        allowance_spent: plan.allowance_spent,
        has_tier: plan.service_tier.is_some(),
        has_speed: plan.speed.is_some(),
        above_input_tokens: plan.above_input_tokens,
    }))
}

fn checked_provider(plan: &Plan, lists: &Lists) -> Result<Option<Name>, Fault> {
    let Some(given) = &plan.provider else { return Ok(None) };
    let name = canonical_provider(given);
    let is_custom = plan.provider_is_custom && !name.is_empty();
    if is_custom || provider::known(&name).is_some() || lists.has_provider(&name) {
        return Ok(Some(name));
    }
    let cause = format!(
        "unknown provider {given:?}: use a name such as openai, anthropic, gcp.gemini, \
         aws.bedrock or azure.ai.openai, or `custom_provider` for one of your own"
    );
    Err(Fault::at("provider", cause))
}

/// The calls that a plan covers.
#[derive(Clone, Debug, PartialEq)]
struct Selector {
    channel: Channel,
    model: Pattern,
    speed: Option<String>,
    service_tier: Option<String>,
    above_input_tokens: Option<u64>,
}

/// Whose calls a plan covers.
#[derive(Clone, Debug, PartialEq)]
enum Channel {
    Host(Host),
    Provider(Name),
    /// The plan names only a model.
    Any,
}

/// How closely a [`Channel`] fits a call, from least to most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ChannelFit {
    Any,
    Family,
    Provider,
    Host { with_port: bool },
}

/// How closely a plan fits a call. The greatest wins, and the fields are compared in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Specificity {
    channel: ChannelFit,
    names_speed: bool,
    names_tier: bool,
    above_input_tokens: Option<u64>,
    model: Fit,
}

impl Selector {
    fn new(channel: Channel, plan: &Plan) -> Result<Self, Fault> {
        let model = Pattern::parse(plan.model.as_deref().unwrap_or("*")).ok_or_else(|| {
            Fault::at("model", "`model` must be a name, with a `*` only at its end")
        })?;
        if channel == Channel::Any && model == Pattern::Any {
            let cause = "`model = \"*\"` alone would price every call: name a model, or add a \
                         `provider` or a `host`";
            return Err(Fault::at("model", cause));
        }
        let fold = |text: &Option<String>| text.as_ref().map(|t| t.trim().to_ascii_lowercase());
        Ok(Self {
            channel,
            model,
            speed: fold(&plan.speed),
            service_tier: fold(&plan.service_tier),
            above_input_tokens: plan.above_input_tokens,
        })
    }

    /// `None` if the call is not covered.
    fn fit(&self, record: &Record, provider: Option<&str>) -> Option<Specificity> {
        // Whoever calls their own Ollama free does not mean the models that it passes on.
        let is_passed_on = runs_in_ollamas_cloud(record, provider);
        let channel = match &self.channel {
            Channel::Host(host) if is_passed_on && host.matches("ollama.com", None) => {
                ChannelFit::Host { with_port: false }
            }
            _ if is_passed_on && self.model == Pattern::Any => return None,
            Channel::Host(host) => host
                .matches(record.server_address.as_deref()?, record.server_port)
                .then(|| ChannelFit::Host { with_port: host.has_port() })?,
            Channel::Provider(name) if *name == provider? => ChannelFit::Provider,
            Channel::Provider(name) if *name == provider::family(provider?)? => ChannelFit::Family,
            Channel::Provider(_) => return None,
            Channel::Any => ChannelFit::Any,
        };
        let allows = |wanted: &Option<String>, seen: &Option<Name>| match wanted {
            Some(wanted) => seen.as_ref().is_some_and(|seen| wanted.eq_ignore_ascii_case(seen)),
            None => true,
        };
        if !allows(&self.speed, &record.speed) || !allows(&self.service_tier, &record.service_tier)
        {
            return None;
        }
        if self.above_input_tokens.is_some() && record.input_tokens <= self.above_input_tokens {
            return None;
        }
        Some(Specificity {
            channel,
            names_speed: self.speed.is_some(),
            names_tier: self.service_tier.is_some(),
            above_input_tokens: self.above_input_tokens,
            model: self.model.fit(record, provider)?,
        })
    }
}

fn runs_in_ollamas_cloud(record: &Record, provider: Option<&str>) -> bool {
    let is_of_the_cloud = |model: &Name| model.ends_with("-cloud") || model.ends_with(":cloud");
    [&record.response_model, &record.request_model].into_iter().flatten().any(is_of_the_cloud)
        && (provider == Some("ollama")
            || record.server_address.as_deref().is_some_and(provider::is_local))
}

/// A setting that holds for all calls to a host.
#[derive(Clone, Debug, Default)]
struct ByHost<T>(Vec<(Host, T)>);

impl<T: PartialEq> ByHost<T> {
    fn set(&mut self, host: &Host, value: Option<T>, key: &'static str) -> Result<(), Fault> {
        let Some(value) = value else { return Ok(()) };
        if self.0.iter().any(|(earlier, held)| earlier == host && *held != value) {
            return Err(Fault::at(key, format!("an earlier plan gives this host another `{key}`")));
        }
        self.0.push((host.clone(), value));
        Ok(())
    }

    fn get(&self, host: &str, port: Option<u16>) -> Option<&T> {
        let matching = self.0.iter().filter(|(held, _)| held.matches(host, port));
        matching.max_by_key(|(held, _)| held.has_port()).map(|(_, value)| value)
    }
}
