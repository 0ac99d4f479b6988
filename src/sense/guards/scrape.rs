//! Gets series from exporters' pages.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::{StreamExt, stream};
use reqwest::{Method, Url};
use tokio::task::spawn_blocking;

use super::{Hosts, Line, Page, Series};
use crate::{
    clock,
    config::UrlTemplate,
    model::BrokerId,
    sense::exposition::{self, SeriesId},
    units::Reading,
    web::{self, HttpError},
};

/// A broker's page can take megabytes.
const PAGES_AT_ONCE: usize = 16;

type Samples = Reading<BTreeMap<SeriesId, f64>>;

pub struct Scraper {
    wanted: Arc<BTreeSet<String>>,
    /// From the last round.
    earlier: BTreeMap<Url, Samples>,
}

impl Scraper {
    pub fn new(wanted: Arc<BTreeSet<String>>) -> Self {
        Self { wanted, earlier: BTreeMap::new() }
    }

    pub async fn scrape(
        &mut self,
        line: &Line,
        templates: &[UrlTemplate],
        hosts: &Hosts,
    ) -> Vec<Page> {
        let targets = templates.iter().flat_map(|template| targets(template, hosts));
        let fetches = Vec::from_iter(targets.map(|(broker, url)| {
            let fetch = fetch(line, url.clone(), self.wanted.clone());
            async move { (broker, url, fetch.await) }
        }));
        let fetched: Vec<_> = stream::iter(fetches).buffered(PAGES_AT_ONCE).collect().await;

        let earlier = std::mem::take(&mut self.earlier);
        let pages = fetched.into_iter().map(|(broker, url, samples)| {
            let series = match samples {
                Err(error) => Err(format!("{}: {error}", web::origin(&url))),
                Ok(samples) => {
                    let series = series(&samples, earlier.get(&url));
                    self.earlier.insert(url, samples);
                    Ok(series)
                }
            };
            Page { broker, series }
        });
        pages.collect()
    }
}

fn targets(template: &UrlTemplate, hosts: &Hosts) -> Vec<(Option<BrokerId>, Url)> {
    if !template.is_per_broker() {
        return vec![(None, template.url())];
    }
    let own =
        |(&broker, host): (_, &String)| Some((Some(broker), template.of_broker(broker, host)?));
    hosts.iter().filter_map(own).collect()
}

async fn fetch(line: &Line, url: Url, wanted: Arc<BTreeSet<String>>) -> Result<Samples, HttpError> {
    let asked = clock::now();
    let page = web::body(line.request(Method::GET, url)?).await?;
    // An exporter can take seconds, and reads each value somewhere within them.
    let at = asked + clock::now().since(asked) / 2;
    // The probe times its requests on this thread.
    let parse =
        move || exposition::samples(&String::from_utf8_lossy(&page), |it| wanted.contains(it));
    let samples = spawn_blocking(parse).await.map_err(|_| HttpError::Senseless("an exporter"))?;
    Ok(Reading { at, value: samples.into_iter().collect() })
}

fn series(samples: &Samples, earlier: Option<&Samples>) -> Vec<Series> {
    let one = |(id, &value): (&SeriesId, _)| match earlier
        .and_then(|earlier| Some((earlier.at, *earlier.value.get(id)?)))
    {
        Some((at, before)) => Series::after(id.clone(), value, before, at, samples.at.since(at)),
        None => Series { id: id.clone(), value, rate: None, since: samples.at },
    };
    samples.value.iter().map(one).collect()
}
