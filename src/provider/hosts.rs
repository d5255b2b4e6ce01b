//! Who is behind a host.

use std::net::IpAddr;

pub(crate) const OLLAMA_PORT: u16 = 11434;

/// Each name stands for itself and its subdomains.
const HOSTS: &[(&str, &str)] = &[
    ("api.openai.com", "openai"),
    ("api.anthropic.com", "anthropic"),
    ("claude.googleapis.com", "anthropic"),
    ("generativelanguage.googleapis.com", "gcp.gemini"),
    ("aiplatform.googleapis.com", "gcp.vertex_ai"),
    ("openai.azure.com", "azure.ai.openai"),
    ("models.ai.azure.com", "azure.ai.inference"),
    ("inference.ai.azure.com", "azure.ai.inference"),
    ("openrouter.ai", "openrouter"),
    ("api.cohere.com", "cohere"),
    ("api.cohere.ai", "cohere"),
    ("api.deepseek.com", "deepseek"),
    ("api.groq.com", "groq"),
    ("api.mistral.ai", "mistral"),
    ("api.eu.mistral.ai", "mistral"),
    ("api.us.mistral.ai", "mistral"),
    ("codestral.mistral.ai", "mistral"),
    ("api.moonshot.ai", "moonshot_ai"),
    ("api.moonshot.cn", "moonshot_ai"),
    ("api.x.ai", "x_ai"),
    ("api.perplexity.ai", "perplexity"),
    ("ollama.com", "ollama"),
    ("ai-gateway.vercel.sh", "vercel"),
    ("api.arcee.ai", "arcee"),
    ("api.avian.io", "avian"),
    ("api.cerebras.ai", "cerebras"),
    ("api.cursor.com", "cursor"),
    ("api.deepinfra.com", "deepinfra"),
    ("api.doubleword.ai", "doubleword"),
    ("api.elevenlabs.io", "elevenlabs"),
    ("api.us.elevenlabs.io", "elevenlabs"),
    ("residency.elevenlabs.io", "elevenlabs"),
    ("api.fireworks.ai", "fireworks"),
    ("api.meta.ai", "meta"),
    ("api.minimax.com", "minimax"),
    ("api.minimax.io", "minimax"),
    ("api.minimaxi.com", "minimax"),
    ("api.minimaxi.io", "minimax"),
    ("api.novita.ai", "novita"),
    ("api.quicksilverpro.io", "quicksilverpro"),
    ("api.sambanova.ai", "sambanova"),
    ("api.together.ai", "together"),
    ("api.together.xyz", "together"),
    ("api.typesafe.ai", "typesafe"),
    ("api.venice.ai", "venice"),
    ("api.voyageai.com", "voyageai"),
    ("api.writer.com", "writer"),
    ("api.z.ai", "zai"),
    ("azuredatabricks.net", "databricks"),
    ("cloud.databricks.com", "databricks"),
    ("gcp.databricks.com", "databricks"),
    ("chatgpt.com", "chatgpt"),
    ("githubcopilot.com", "github-copilot"),
    ("inference.baseten.co", "baseten"),
    ("inference.crusoecloud.com", "crusoe"),
    ("inference.heroku.com", "heroku"),
    ("modal.direct", "modal"),
    ("modal.run", "modal"),
    ("oai.endpoints.kepler.ai.cloud.ovh.net", "ovhcloud"),
    ("open.bigmodel.cn", "zhipuai"),
    ("router.huggingface.co", "huggingface"),
    ("snowflakecomputing.com", "snowflake"),
    ("aihubmix.com", "aihubmix"),
    ("api.abliteration.ai", "abliteration"),
    ("api.ai21.com", "ai21"),
    ("api.aiand.com", "aiand"),
    ("api.clfaigateway.dev", "clf_ai_gateway"),
    ("api.cognition.ai", "cognition"),
    ("api.darkbloom.dev", "darkbloom"),
    ("api.empiriolabs.ai", "empiriolabs"),
    ("api.endpoints.anyscale.com", "anyscale"),
    ("api.friendli.ai", "friendliai"),
    ("api.gmi-serving.com", "gmi"),
    ("api.hyperbolic.ai", "hyperbolic"),
    ("api.hyperbolic.xyz", "hyperbolic"),
    ("api.inceptionlabs.ai", "inception"),
    ("api.inference.wandb.ai", "wandb"),
    ("api.inferenceapis.com", "inferenceapis"),
    ("api.jina.ai", "jina_ai"),
    ("api.lab.vispark.in", "vispark"),
    ("api.lambda.ai", "lambda_ai"),
    ("api.libertai.io", "libertai"),
    ("api.llamagate.dev", "llamagate"),
    ("api.lyceum.technology", "lyceum"),
    ("api.morphllm.com", "morph"),
    ("api.nova.amazon.com", "amazon_nova"),
    ("api.openinfer.ai", "openinfer"),
    ("api.prisminference.com", "prism"),
    ("api.refuseless.com", "refuseless"),
    ("api.replicate.com", "replicate"),
    ("api.resetdata.ai", "resetdata"),
    ("api.sailresearch.com", "sail"),
    ("api.sarvam.ai", "sarvam"),
    ("api.scaledown.xyz", "scaledown"),
    ("api.scaleway.ai", "scaleway"),
    ("api.scx.ai", "scx_ai"),
    ("api.studio.nebius.ai", "nebius"),
    ("api.studio.nebius.com", "nebius"),
    ("api.tokenfactory.nebius.com", "nebius"),
    ("api.v0.dev", "v0"),
    ("api.zerogpu.ai", "zerogpu"),
    ("ark.cn-beijing.volces.com", "volcengine"),
    ("dashscope-intl.aliyuncs.com", "aliyun"),
    ("dashscope-us.aliyuncs.com", "aliyun"),
    ("dashscope.aliyuncs.com", "aliyun"),
    ("inference.api.nscale.com", "nscale"),
    ("inference.coralbricks.ai", "coralbricks"),
    ("inference.do-ai.run", "gradient_ai"),
    ("inference.runanywhere.ai", "wally"),
    ("kymaapi.com", "kyma"),
    ("ml.cloud.ibm.com", "ibm.watsonx.ai"),
    ("modelarts-maas.com", "huawei_maas"),
    ("pinstripes.io", "pinstripes"),
    ("router.hostinger.com", "hostinger_router"),
    ("serverless.tensormesh.ai", "tensormesh"),
    ("tokenhub-intl.tencentcloudmaas.com", "tencent"),
    ("vanchin.streamlake.ai", "streamlake"),
    ("xiaomimimo.com", "xiaomimimo"),
];

/// The provider behind a lower-case host. The path matters only where a cloud serves several.
pub(crate) fn provider_of(host: &str, port: Option<u16>, path: &str) -> Option<&'static str> {
    let host = host.strip_suffix('.').unwrap_or(host);
    if let Some((_, provider)) = HOSTS.iter().find(|(domain, _)| is_under(host, domain)) {
        return Some(provider);
    }
    let in_path = |name| path.split('/').any(|segment| segment == name);
    let labels = |domain| Some(host.strip_suffix(domain)?.strip_suffix('.')?.split('.'));

    if is_under(host, "services.ai.azure.com") || is_under(host, "cognitiveservices.azure.com") {
        Some(match (in_path("anthropic"), path.starts_with("/models/")) {
            (true, _) => "anthropic",
            (_, true) => "azure.ai.inference",
            _ => "azure.ai.openai",
        })
    } else if is_under(host, "azure-api.net") {
        // API Management can stand in front of anything.
        in_path("openai").then_some("azure.ai.openai")
    } else if let Some(mut labels) = labels("googleapis.com") {
        let is_vertex = |label: &str| label == "aiplatform" || label.ends_with("-aiplatform");
        labels.next().is_some_and(is_vertex).then_some("gcp.vertex_ai")
    } else if let Some(mut labels) = labels("amazonaws.com").or_else(|| labels("api.aws")) {
        labels.find_map(|label| match label {
            "bedrock-runtime" | "bedrock-runtime-fips" | "bedrock-mantle" => Some("aws.bedrock"),
            "aws-external-anthropic" => Some("anthropic"),
            _ => None,
        })
    } else if host.starts_with("inference.generativeai.") && is_under(host, "oci.oraclecloud.com") {
        Some("oci")
    } else if host == "opencode.ai" {
        path.starts_with("/zen/go/").then_some("opencode_go")
    } else if host == "api.cloudflare.com" {
        in_path("ai").then_some("cloudflare")
    } else {
        (port == Some(OLLAMA_PORT) && is_local(host)).then_some("ollama")
    }
}

/// Whether a Chat stream from this host has usage only with `stream_options.include_usage`, and
/// the host is known to accept it. Azure is left out: its older API versions refuse the option.
pub(crate) fn accepts_include_usage(host: &str, port: Option<u16>) -> bool {
    matches!(
        provider_of(host, port, ""),
        Some("openai" | "deepseek" | "gcp.gemini" | "moonshot_ai" | "ollama" | "x_ai")
    )
}

/// Whether the host is this machine or on a private network, where people run their own servers.
pub(crate) fn is_local(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(ip)) => {
            // 100.64.0.0/10 is where Tailscale and some clusters live.
            let is_shared = matches!(ip.octets(), [100, 64..=127, ..]);
            ip.is_loopback() || ip.is_private() || ip.is_unspecified() || is_shared
        }
        Ok(IpAddr::V6(ip)) => ip.is_loopback() || ip.is_unique_local() || ip.is_unspecified(),
        Err(_) => host.rsplit_once('.').is_none_or(|(_, top)| {
            matches!(top, "localhost" | "local" | "internal" | "lan" | "svc")
        }),
    }
}

fn is_under(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|before| before.is_empty() || before.ends_with('.'))
}
