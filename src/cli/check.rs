//! `flyball check`: says what the configuration means, without touching the network.

use std::path::PathBuf;

use itertools::Itertools;
use jiff::Timestamp;

use super::{Failure, SidecarFlags, plan, print};
use crate::{
    access::{self, Format},
    config::{
        Config, Definition, Feed, GuardSettings, Patterns, Properties, TimeWindow, connector_file,
    },
    kafka::Endpoint,
    model::{Concern, Flow, Identity},
    report::{DEFAULT_ADDRESS, Table, printable},
    sense::mirror::Discovery,
    units::show_duration,
};

/// The client properties that never hold a secret. Any other might.
const SHOWN: [&str; 8] = [
    "bootstrap.servers",
    "security.protocol",
    "sasl.mechanism",
    "ssl.endpoint.identification.algorithm",
    "ssl.keystore.location",
    "ssl.keystore.type",
    "ssl.truststore.location",
    "ssl.truststore.type",
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print only the topics and ACLs that each cluster needs
    #[arg(long, value_name = "FORMAT")]
    grants: Option<Format>,
    /// The Kafka user that flyball logs in as
    #[arg(long, default_value = "flyball", requires = "grants")]
    user: String,
    /// Read this reassignment plan instead. `flyball move --dry-run` also checks it against a cluster
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Also read this MirrorSourceConnector's JSON, as if it ran on a --connect-url (repeatable)
    #[arg(long, value_name = "FILE", conflicts_with = "plan")]
    connector: Vec<PathBuf>,
    #[command(flatten)]
    flags: SidecarFlags,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    if let Some(path) = &args.plan {
        let file = plan::read_file(path)?;
        plan::judge(&file.findings)?;
        return print(plan::describe::assignments(&file.assignments).to_string().trim_end());
    }
    let config = if args.connector.is_empty() { args.flags.load() } else { args.flags.load_any() }?;
    config.try_feed_logins()?;
    config.try_webhook()?;
    let mut sections = vec![("Settings".to_owned(), settings(&config))];
    if let Some(client) = config.cluster()? {
        let is_secure = |key: &String| key.starts_with("ssl.") || key.starts_with("sasl.");
        if client.keys().any(is_secure) && !client.contains_key("security.protocol") {
            eprintln!("warning: without security.protocol, the ssl and sasl settings do nothing");
        }
        let mut table = properties(&client);
        table.row(&[&"", &"which means", &config.endpoint()?.security]);
        sections.push(("Cluster".into(), table));
    }
    let flows = Discovery::new(&config).map_err(Failure::bad_input)?.flows();
    flows.troubles.iter().for_each(|trouble| eprintln!("warning: {}", printable(trouble)));
    let connectors = args.connector.iter().map(|path| connector_file::load(path, &config));
    let connectors: Vec<_> = connectors.try_collect().map_err(Failure::bad_input)?;
    let definitions = flows.found.values().map(|found| &*found.definition).chain(&connectors);
    if let Some(format) = args.grants {
        let roles = access::roles(config.endpoint().ok().as_ref(), definitions);
        let grants = |(servers, role): (&String, _)| {
            access::grants(&config, servers, role, &args.user, format)
        };
        return print(roles.iter().map(grants).format("\n\n"));
    }
    for (name, settings) in &config.guards {
        let feed = &config.feeds[&settings.feed];
        sections.push((printable(&format!("Guard {name}")), guard(settings, feed)));
    }
    for definition in definitions {
        sections.push((printable(&format!("Flow {}", definition.flow.id)), flow(definition)));
    }
    print(sections.iter().map(|(title, table)| format!("{title}\n{table}")).join("\n").trim_end())
}

fn settings(config: &Config) -> Table {
    let or = |patterns: &Patterns, otherwise: &str| {
        if patterns.is_empty() { otherwise.into() } else { patterns.to_string() }
    };
    let mut table = Table::default();
    let mut row = |key: &str, value: String| _ = table.row(&[&"", &key, &value]);
    let unstated = if config.probe { "derived from idle latency" } else { "not measured" };
    row("latency", config.latency.map_or(unstated.into(), show_duration));
    row("max-rate", config.max_rate.map_or("none".into(), |rate| rate.to_string()));
    for budget in &config.rack_budgets {
        row("rack-budget", format!("{} {}", budget.max_rate, budget.crossing()));
    }
    if let Some(bound) = config.fetcher_bound() {
        row(
            "raise-fetchers-to",
            format!("{}, or twice a broker's own if that is less", bound.threads),
        );
        row("fetcher-memory", bound.memory.to_string());
    }
    for url in &config.connect_url {
        row("connect-url", crate::web::origin(url));
    }
    row("park", config.park.to_string());
    row("pace-refills", config.pace_refills.to_string());
    row("dry-run", config.dry_run.to_string());
    row("include-groups", or(&config.include_groups, "all"));
    row("exclude-groups", or(&config.exclude_groups, "none"));
    row("listen", config.listen.unwrap_or(DEFAULT_ADDRESS).to_string());
    row("log-format", config.log_format.to_string());
    row("webhook-url", config.webhook_url.as_ref().map_or("none", |_| "(hidden)").into());
    row("state-topic", config.state_topic.to_string());
    row("probe", config.probe.to_string());
    row("probe-topic", config.probe_topic.to_string());
    row("soak", show_duration(config.soak));
    row("give-up-after", show_duration(config.give_up_after));
    row("max-disk-use", format!("{}%", config.max_disk_use));
    for window in &config.time_windows {
        row("time-window", time_window(window));
    }
    table
}

fn guard(settings: &GuardSettings, feed: &Feed) -> Table {
    let GuardSettings { guard, measure, labels, broker_label, .. } = settings;
    let mut table = Table::default();
    let mut row = |key: &str, value: String| _ = table.row(&[&"", &key, &value]);
    row("feed", format!("{}, every {}", feed.source, show_duration(feed.every)));
    row("reads", measure.to_string());
    labels.iter().for_each(|(name, patterns)| row("where", format!("{name} matches {patterns}")));
    row("limit", format!("{} (a reading of {})", guard.limit, guard.limit.value));
    let all = guard.brokers.is_empty();
    row("brokers", if all { "all".into() } else { guard.brokers.iter().join(", ") });
    broker_label.iter().for_each(|name| row("broker-label", name.clone()));
    feed.cluster.iter().for_each(|id| row("cluster", id.to_string()));
    row("lag", show_duration(guard.lag));
    table
}

fn flow(definition: &Definition) -> Table {
    let Flow { id, governed_with, producer, consumer, fetch_only, policy, .. } = &definition.flow;
    let mut table = Table::default();
    let mut row = |key: &str, value: String| _ = table.row(&[&"", &key, &value]);
    let cluster = |endpoint: &Endpoint| format!("{endpoint} ({})", endpoint.security);
    row("source", cluster(&definition.source));
    row("target", cluster(&definition.target));
    row("topic t becomes", definition.naming.target_topic(&"t".into()).to_string());
    row("offset syncs", definition.naming.syncs.to_string());
    for (key, Identity { user, client_id }) in
        [("first consumer", consumer), ("first producer", producer)]
    {
        row(
            key,
            format!("{}, user {}", client_id.of_task(0), user.as_deref().unwrap_or("unknown")),
        );
    }
    row("rpo", show_duration(policy.rpo));
    row("priority", format!("{:?}", policy.priority).to_lowercase());
    policy.link.iter().for_each(|link| row("link", format!("{}, {}", link.name, link.capacity)));
    fetch_only.iter().for_each(|&why| row("note", Concern::FetchOnly(why).to_string()));
    if definition.naming.is_custom {
        row("note", "its replication policy is not Kafka's, and is taken to keep names".into());
    }
    if governed_with != id {
        row("note", format!("it shares a quota with {governed_with}, so they are governed as one"));
    }
    table
}

fn time_window(window: &TimeWindow) -> String {
    let effects = [
        window.latency.map(|latency| format!("latency {}", show_duration(latency))),
        window.max_rate.map(|rate| format!("max-rate {rate}")),
        window.hold_new_moves.then(|| "no new moves".into()),
    ];
    let now = if window.is_open(Timestamp::now()) { "open" } else { "closed" };
    format!("{window} ({now} now): {}", effects.iter().flatten().format(", "))
}

fn properties(client: &Properties) -> Table {
    let mut table = Table::default();
    for (key, value) in client {
        // A line that lost the backslash before it turns a secret into a key.
        let is_dotted_name = key.contains('.')
            && key.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '.');
        let key = if is_dotted_name { key } else { "(a line that is not a client setting)" };
        table.row(&[&"", &key, &if SHOWN.contains(&key) { value } else { "(hidden)" }]);
    }
    table
}
