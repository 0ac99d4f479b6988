//! Hosts and their links. The client host holds the bridge, and each broker's host hangs off it by
//! a veth pair.

use std::net::Ipv4Addr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use crate::process::Process;
use crate::sandbox::{FILES, Host, Sandbox};
use crate::spec::BROKER_PORT;
use crate::time::wait_until;

pub(crate) const CLIENT_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 77, 255, 1);

/// The speed of a broker's link, in each direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Unshaped,
    /// Megabits a second, with a queue of 100 ms.
    Mbit(u32),
}

pub(crate) fn add_bridge(sandbox: &Sandbox) {
    // A bridge without an address of its own takes its lowest port's, which changes as hosts join.
    let bridge = "ip link add switch address 02:00:00:00:00:01 type bridge";
    sandbox.shell(Host::Client, &format!("{bridge}\n{}", bring_up("switch", CLIENT_ADDRESS)));
}

pub(crate) fn add_host(sandbox: &Sandbox, name: &str, address: Ipv4Addr) {
    let cable =
        format!("ip link add {name} up master switch type veth peer name eth0 netns {name}");
    sandbox.shell(Host::Client, &format!("ip netns add {name}\n{cable}"));
    sandbox.shell(Host::Named(name), &bring_up("eth0", address));
}

pub(crate) fn shape(sandbox: &Sandbox, name: &str, link: Link) {
    let discipline = match link {
        Link::Unshaped => "pfifo limit 10000".to_owned(),
        Link::Mbit(rate) => format!("tbf rate {rate}mbit burst 96k latency 100ms"),
    };
    for (host, device) in [(Host::Client, name), (Host::Named(name), "eth0")] {
        sandbox.shell(host, &format!("tc qdisc replace dev {device} root {discipline}"));
    }
}

/// Moves a host's cable behind a wire that holds each packet for `one_way`, since many kernels
/// lack netem: bridge, tap, wirefilter, hub, tap, a bridge of its own, cable.
pub(crate) fn delay(sandbox: &Arc<Sandbox>, name: &str, one_way: Duration) -> [Process; 2] {
    let [near, far, bridge] = ["near", "far", "br"].map(|part| format!("{name}-{part}"));
    let script = format!(
        "ip link add {bridge} up type bridge
         ip tuntap add {near} mode tap
         ip tuntap add {far} mode tap
         ip link set {near} up txqueuelen 10000 master switch
         ip link set {far} up txqueuelen 10000 master {bridge}"
    );
    sandbox.shell(Host::Client, &script);
    // Each ends when its standard input does.
    let start = |program: &str, args: &[&str], tap: &str| {
        let mut command = sandbox.command(Host::Client, program);
        let process = Process::spawn(sandbox, program, command.args(args), Stdio::piped());
        wait_until("the tap is plugged in", || {
            assert!(process.is_running(), "delay needs {program}, and access to /dev/net/tun");
            sandbox
                .shell(Host::Client, &format!("bridge link show dev {tap}"))
                .contains("forwarding")
        });
        process
    };
    let socket = format!("{FILES}/{name}-hub");
    let hub = start("vde_switch", &["--hub", "--sock", &socket, "--tap", &far], &far);
    let (ends, millis) = (format!("{socket}:tap://{near}"), one_way.as_millis().to_string());
    let filter = start("wirefilter", &["-v", &ends, "-d", &millis], &near);
    sandbox.shell(Host::Client, &format!("ip link set {name} master {bridge}"));
    [hub, filter]
}

pub(crate) fn remove_delay(sandbox: &Sandbox, name: &str) {
    let script = format!(
        "ip link set {name} master switch
         for part in near far br; do ip link delete {name}-$part; done
         rm -r {FILES}/{name}-hub"
    );
    sandbox.shell(Host::Client, &script);
}

/// Drops what a host's plaintext listener sends to the client host, or stops doing so.
pub(crate) fn silence(sandbox: &Sandbox, name: &str, silent: bool) {
    let action = if silent { "add" } else { "del" };
    let rule = format!("to {CLIENT_ADDRESS} ipproto tcp sport {BROKER_PORT} blackhole");
    sandbox.shell(Host::Named(name), &format!("ip rule {action} {rule}"));
}

/// The route pins cubic, the usual congestion control, whatever this machine's default is.
fn bring_up(device: &str, address: Ipv4Addr) -> String {
    format!(
        "ip link set lo up
         ip link set {device} up
         ip address add {address}/16 dev {device} noprefixroute
         ip route add 10.77.0.0/16 dev {device} congctl cubic"
    )
}
