"""What dielb has put into a lab host's kernel, as the kernel itself tells it."""

import json


def _json(host, *argv):
    return json.loads(host.run(*argv).stdout or "[]")


def programs(host):
    """The ids of the programs on each hook that has any, by (device, hook)."""
    found = {}
    for link in _json(host, "ip", "-json", "link"):
        if "xdp" in link:
            found[link["ifname"], "xdp"] = [link["xdp"]["prog"]["id"]]
    for device in _json(host, "bpftool", "--json", "net")[0]["tc"]:
        found.setdefault((device["devname"], device["kind"]), []).append(device["id"])
    return found


def pins(dielb):
    top = dielb.host.path(dielb.pin_dir.parent)
    # The kernel puts files of its own into every BPF file system.
    return sorted(str(p.relative_to(top)) for p in top.rglob("*") if p.suffix != ".debug")


def pinned_objects(dielb):
    """The kind and id of each pinned map and link, by name."""
    found = {}
    for path in dielb.host.path(dielb.pin_dir).glob("v*/*"):
        if path.is_file():
            kind = "link" if path.name.startswith(("xdp_", "lookup")) else "map"
            found[path.name] = (
                kind,
                _json(dielb.host, "bpftool", "-j", kind, "show", "pinned", path)["id"],
            )
    return found


def exists(host, kind, number):
    return host.run("bpftool", kind, "show", "id", number, check=False).returncode == 0


def footprint(dielb):
    """Everything that a failed start or an unload must leave as it was."""
    host = dielb.host
    return {
        "programs": programs(host),
        "qdiscs": host.run("tc", "qdisc").stdout,
        "neighbours": host.ip("neighbour show nud permanent"),
        "mounts": host.run("findmnt", "--types", "bpf", check=False).stdout,
        "pins": pins(dielb),
        "socket": dielb.socket_path.exists(),
    }
