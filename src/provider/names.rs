//! The names of providers: the conventions', the catalog's and everyone else's.

use crate::model::Name;

/// Each provider's name in records, with the other spellings that mean it.
const PROVIDERS: &[(&str, &[&str])] = &[
    ("openai", &["openai_resp"]),
    ("anthropic", &["claude"]),
    ("gcp.gemini", &["gemini", "gemini_ix", "google_gemini", "google_ai_studio"]),
    ("gcp.vertex_ai", &["vertex", "vertex_ai", "google_vertex", "google_vertex_ai"]),
    ("gcp.gen_ai", &["google", "gcp"]),
    ("aws.bedrock", &["aws", "bedrock", "amazon_bedrock", "bedrock_api", "bedrock_sigv4"]),
    ("azure.ai.openai", &["azure", "azure_openai", "az.ai.openai"]),
    ("azure.ai.inference", &["az.ai.inference"]),
    ("mistral", &["mistral_ai"]),
    ("moonshot_ai", &["moonshot"]),
    ("x_ai", &["grok"]),
    ("ollama", &["ollama_cloud"]),
    ("ibm.watsonx.ai", &["watsonx"]),
    ("fireworks", &["fireworks_ai"]),
    ("github-copilot", &["copilot"]),
    ("together", &["together_ai"]),
    ("voyageai", &["voyage"]),
    ("xiaomimimo", &["mimo"]),
    ("aliyun", &["dashscope", "alibaba"]),
    ("zhipuai", &["zhipu", "bigmodel"]),
];

/// Providers with one spelling: the rest of the catalog's, those of clients and gateways, and the table's.
#[rustfmt::skip]
const OTHERS: &[&str] = &[
    "openrouter", "deepseek", "groq", "cohere", "perplexity", "arcee", "avian", "baseten",
    "cerebras", "cloudflare", "cursor", "databricks", "doubleword", "elevenlabs", "huggingface",
    "meta", "minimax", "modal", "novita", "ovhcloud", "quicksilverpro", "typesafe", "zai",

    "aihubmix", "api_route", "atlascloud", "baidu", "chatgpt", "cloudgpu", "crusoe",
    "deepinfra", "heabsy", "heroku", "hyperbolic", "kimi", "litellm", "llamacpp", "lmstudio",
    "mira", "mistralrs", "nebius", "nvidia", "omlx", "opencode_go", "qwen_cloud", "requesty",
    "runcrate", "sambanova", "snowflake", "venice", "vercel", "vllm", "writer",

    "abliteration", "ai21", "aiand", "amazon_nova", "anyscale", "clf_ai_gateway", "cognition",
    "coralbricks", "darkbloom", "empiriolabs", "friendliai", "gmi", "gradient_ai",
    "hostinger_router", "huawei_maas", "inception", "inferenceapis", "jina_ai", "kyma", "lambda_ai",
    "libertai", "llamagate", "lyceum", "morph", "nscale", "oci", "openinfer", "pinstripes", "prism",
    "refuseless", "replicate", "resetdata", "sail", "sarvam", "scaledown", "scaleway", "scx_ai",
    "streamlake", "tencent", "tensormesh", "v0", "vispark", "volcengine", "wally", "wandb",
    "zerogpu",
];

/// The conventions' value for a client's or a user's spelling. Any other is only lowercased.
pub(crate) fn canonical_provider(claim: &str) -> Name {
    known(claim).map_or_else(|| claim.trim().to_lowercase().into(), Name::from_static)
}

/// The name in records of the provider that `claim` is a spelling of.
pub(crate) fn known(claim: &str) -> Option<&'static str> {
    // Most claims are such a name already, and comparing letter by letter is slower.
    if let Some((name, _)) = with_spellings().find(|(name, _)| *name == claim) {
        return Some(name);
    }
    let is_claimed = |spelling: &str| letters(spelling).eq(letters(claim));
    for (name, other_spellings) in with_spellings() {
        if is_claimed(name) || other_spellings.iter().any(|spelling| is_claimed(spelling)) {
            return Some(name);
        }
    }
    None
}

/// Every provider's name in records.
#[cfg(feature = "catalog")]
pub(crate) fn all() -> impl Iterator<Item = &'static str> {
    with_spellings().map(|(name, _)| name)
}

fn with_spellings() -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
    PROVIDERS.iter().copied().chain(OTHERS.iter().map(|name| (*name, &[][..])))
}

/// Leaves out what spellings differ in: `xAI`, `x-ai` and `x_ai` are one name.
fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b"._- \t".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}

/// The wider name whose plans also cover `provider`.
pub(crate) fn family(provider: &str) -> Option<&'static str> {
    matches!(provider, "gcp.gemini" | "gcp.vertex_ai").then_some("gcp.gen_ai")
}
