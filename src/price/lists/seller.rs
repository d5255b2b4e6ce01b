//! Finds the id under which the catalog lists whoever served a call.

use std::net::IpAddr;

use genai_prices::Calculator;

use crate::price::host;

pub(super) fn by_name<'a>(catalog: &'a Calculator, provider: &str, path: &str) -> Option<&'a str> {
    let id = match provider {
        "openai" if path.ends_with("/decisions") => "openai-decisions",
        "aws.bedrock" => "aws",
        "azure.ai.openai" | "azure.ai.inference" => "azure",
        "gcp.gemini" | "gcp.vertex_ai" | "gcp.gen_ai" => "google",
        "moonshot_ai" => "moonshotai",
        "x_ai" => "x-ai",
        "huggingface" => {
            let route = path.split('/').nth(1)?;
            return ids(catalog).find(|id| id.strip_prefix("huggingface_") == Some(route));
        }
        same => same,
    };
    exactly(catalog, id)
}

/// The catalog's own search is too generous: to it, any name with `openai` in it is OpenAI.
pub(super) fn exactly<'a>(catalog: &'a Calculator, id: &str) -> Option<&'a str> {
    ids(catalog).find(|known| *known == id)
}

pub(super) fn by_url<'a>(catalog: &'a Calculator, host: &str, path: &str) -> Option<&'a str> {
    let host = host::bare(host);
    if !host.contains('.') || host.parse::<IpAddr>().is_ok() {
        return None;
    }
    let find = |host: &str| {
        let url = format!("https://{}{path}", host.to_ascii_lowercase());
        Some(catalog.find_provider(None, Some(&url)).ok()??.id())
    };
    let id = find(host)?;
    // The patterns match any URL that starts right, `api.openai.com.example.net` included. One
    // that still matches without the host's last letter did not match the whole host.
    let mut shortened = host.chars();
    shortened.next_back();
    find(shortened.as_str()).is_none().then_some(id)
}

fn ids(catalog: &Calculator) -> impl Iterator<Item = &str> {
    catalog.providers().map(|provider| provider.id())
}
