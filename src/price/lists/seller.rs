//! Finds the id under which the catalog lists whoever served a call.

use std::net::IpAddr;

use super::catalog::Catalog;
use crate::price::host;

pub(super) fn by_name<'a>(catalog: &'a Catalog, provider: &str, path: &str) -> Option<&'a str> {
    let id = match provider {
        "openai" if path.ends_with("/decisions") => "openai-decisions",
        "aws.bedrock" => "aws",
        "azure.ai.openai" | "azure.ai.inference" => "azure",
        "gcp.gemini" | "gcp.vertex_ai" | "gcp.gen_ai" => "google",
        "moonshot_ai" => "moonshotai",
        "x_ai" => "x-ai",
        same => same,
    };
    exactly(catalog, id)
}

/// The seller that the path or a model's name chooses, and else all that the router has.
pub(super) fn behind_hugging_face<'a, 'b>(
    catalog: &'a Catalog,
    path: &'b str,
    models: impl Iterator<Item = &'b str>,
) -> Vec<&'a str> {
    /// What may stand in the place of a seller.
    const NO_CHOICE: [&str; 5] = ["v1", "auto", "fastest", "cheapest", "preferred"];

    let after_colons = models.filter_map(|model| Some(model.split_once(':')?.1));
    let mut choices = path.split('/').nth(1).into_iter().chain(after_colons);
    let chosen = choices.find(|choice| !NO_CHOICE.contains(choice));
    let is_possible = |id: &&str| {
        id.strip_prefix("huggingface_").is_some_and(|route| chosen.is_none_or(|it| it == route))
    };
    catalog.seller_ids().filter(is_possible).collect()
}

/// The catalog's own search is too generous: to it, any name with `openai` in it is OpenAI.
pub(super) fn exactly<'a>(catalog: &'a Catalog, id: &str) -> Option<&'a str> {
    catalog.seller_ids().find(|known| *known == id)
}

pub(super) fn by_url<'a>(catalog: &'a Catalog, host: &str, path: &str) -> Option<&'a str> {
    let host = host::bare(host);
    if !host.contains('.') || host.parse::<IpAddr>().is_ok() {
        return None;
    }
    let find = |host: &str| {
        let url = format!("https://{}{path}", host.to_ascii_lowercase());
        catalog.seller_at(&url)
    };
    let id = find(host)?;
    // The patterns match any URL that starts right, `api.openai.com.example.net` included. One
    // that still matches without the host's last letter did not match the whole host.
    let mut shortened = host.chars();
    shortened.next_back();
    find(shortened.as_str()).is_none().then_some(id)
}
