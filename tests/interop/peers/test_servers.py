import ipaddress

import psutil


def test_the_servers_use_only_loopback(s3, postgres, rest):
    sockets = [it for child in psutil.Process().children() for it in _sockets_of(child)]
    assert {s3.port, postgres.port, rest.port} <= {it.laddr.port for it in sockets if it.status == "LISTEN"}
    for end in filter(None, (end for it in sockets for end in (it.laddr, it.raddr))):
        assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback


def _sockets_of(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []
