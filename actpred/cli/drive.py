"""The drive command."""

from contextlib import ExitStack
from ipaddress import ip_address
from typing import Any

from actpred.drive.options import DriveOptions
from actpred.utils.console import command_line, counted, say

OPTIONS = {"options": DriveOptions}


def announce(host: str, port: int, key: str) -> None:
    """Print the page's address, with a QR code if a phone can reach it."""
    import ifaddr
    import segno

    hosts = [host]
    if host in ("0.0.0.0", "::", ""):
        found = [one.ip for adapter in ifaddr.get_adapters() for one in adapter.ips if isinstance(one.ip, str)]
        hosts = sorted(found, key=lambda ip: (ip_address(ip).is_loopback, not ip.startswith("192.168.")))
    addresses = [f"http://{f'[{one}]' if ':' in one else one}:{port}/{key}/" for one in hosts]
    say("Open this address. Whoever has it can drive the robot. Ctrl-C ends it.")
    print(*addresses, sep="\n", flush=True)
    if hosts[0] in ("localhost", "::1") or hosts[0].startswith("127."):
        say("To drive from a phone or another computer, add --host 0.0.0.0")
    else:
        segno.make(addresses[0]).terminal(border=2)


def run(given: dict[str, Any]) -> None:
    """Serve the driving page until a signal arrives."""
    options = DriveOptions(**given)
    from actpred.drive.server import Server
    from actpred.drive.station import Station
    from actpred.robot.description import load_robot
    from actpred.robot.signals import Signals

    def summarise() -> None:
        if (totals := station.library.totals())["episodes"]:
            held = f"{counted(int(totals['episodes']), 'episode')}, {totals['seconds'] / 60:.1f} minutes"
            say(f"\n{options.data_dir} holds {held}. Next:\n  {command_line('train', '--data-dir', options.data_dir)}")

    with Signals(leave=True), ExitStack() as last, ExitStack() as stack:
        station = Station(load_robot(options.robot), options, stack)
        server = stack.enter_context(Server(station, options.host, options.port))
        last.callback(summarise)
        announce(options.host, server.port, server.key)
        station.loop.run()
