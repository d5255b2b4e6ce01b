//! Fetches the price lists. The library itself never does.

use std::{fs::File, io::Read, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tracing_llm::{NewPriceList, PriceList};
use ureq::tls::{RootCerts, TlsConfig};

use crate::{Done, output};

const TIMEOUT: Duration = Duration::from_secs(120);

/// Download the price lists to your cache folder
///
/// All are checked before any is replaced. The library and this tool then use them in the place of
/// older ones of their own.
#[derive(clap::Args)]
pub struct Args {
    /// Where to get genai-prices' data: a URL or a file
    #[arg(long, value_name = "SOURCE", default_value = PriceList::GenaiPrices.url())]
    genai_prices: String,
    /// Where to get LiteLLM's table: a URL or a file
    #[arg(long, value_name = "SOURCE", default_value = PriceList::LiteLlm.url())]
    litellm: String,
    /// Update one list alone
    #[arg(long, value_name = "LIST", value_parser = ["genai-prices", "litellm"])]
    only: Option<String>,
}

pub fn run(args: Args) -> Result<Done> {
    let sources =
        [(PriceList::GenaiPrices, &args.genai_prices), (PriceList::LiteLlm, &args.litellm)];
    let mut checked = Vec::new();
    for (list, source) in sources {
        if args.only.as_ref().is_none_or(|only| only == list.as_str()) {
            let new = get(list, source)
                .with_context(|| format!("nothing was replaced: cannot get the list of {list}"))?;
            checked.push((list, new));
        }
    }
    for (list, new) in checked {
        let models = output::counted(new.models() as u64, "model");
        let path = new.save()?;
        output::print(|out| writeln!(out, "{list}: {models}, saved as {}", path.display()))?;
    }
    Ok(Done::Fully)
}

fn get(list: PriceList, source: &str) -> Result<NewPriceList> {
    let mut json = Vec::new();
    let limit = PriceList::MAX_BYTES + 1;
    if source.starts_with("https://") || source.starts_with("http://") {
        download(source)?.take(limit).read_to_end(&mut json)?;
    } else {
        let read = File::open(source).and_then(|file| file.take(limit).read_to_end(&mut json));
        read.with_context(|| format!("cannot read {source}"))?;
    }
    ensure!(
        json.len() as u64 <= PriceList::MAX_BYTES,
        "it is larger than {} MiB",
        PriceList::MAX_BYTES >> 20
    );
    Ok(list.check(&json)?)
}

/// No error quotes the URL, since the URL of a mirror may hold a key.
fn download(url: &str) -> Result<impl Read + use<>> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let request = ureq::get(url).config().timeout_global(Some(TIMEOUT)).tls_config(tls).build();
    match request.call() {
        Ok(response) => Ok(response.into_body().into_reader()),
        Err(ureq::Error::BadUri(_)) => bail!("it is not a URL"),
        Err(error) => Err(error.into()),
    }
}
