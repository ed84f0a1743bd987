"""Taking out of a capture what would identify the machine or its user."""

from __future__ import annotations

import re

# Absolute paths to their content; None for a folder.
Entries = dict[bytes, bytes | None]

# The lines to keep, of files that also hold serial numbers, user ids and names.
_KEPT_LINES = {
    b"/proc/cpuinfo": rb"(processor|vendor_id|cpu family|model|model name|physical id|core id|flags|Features"
    rb"|CPU \w+|cpu|cpu model|Model Name|Processor|uarch|arch)\s*:|$",
    b"/proc/self/status": rb"(Cpus|Mems)_allowed_list:",
}
_LEFT_OUT = (b"/proc/mounts", b"/proc/self/cpuset")  # read only where /proc/self lacks the newer files
_MOUNT = re.compile(rb"(?m)^\d+ \d+ \S+ (/\S*) (/\S*) .*- (cgroup2?) \S+ (\S+)$")
_USUAL_MOUNT_POINT = re.compile(rb"/sys/fs/cgroup(/[a-z_,]+)?")
_MEMBERSHIP = re.compile(rb"(?m)^(\d+:[\w,]*:)(/.*)$")


def anonymise(entries: Entries) -> Entries:
    """Return entries that give the same figures."""
    result = _rename_cgroups({path: content for path, content in entries.items() if path not in _LEFT_OUT})
    for path, kept in _KEPT_LINES.items():
        if content := result.get(path):
            result[path] = b"".join(line for line in content.splitlines(True) if re.match(kept, line))
    return result


def _rename_cgroups(entries: Entries) -> Entries:
    """Cgroups are named after containers, pods and users; other mounts, after servers and homes."""
    aliases = {name: name for name in (b"", b"..")}

    def rename(path: bytes) -> bytes:
        return b"/".join(
            aliases.setdefault(name, b"group%d" % (len(aliases) - 1)) for name in path.split(b"/")
        )

    points: dict[bytes, bytes] = {}
    mounts: list[bytes] = []
    for root, point, kind, options in _MOUNT.findall(entries.get(b"/proc/self/mountinfo") or b""):
        alias = point if _USUAL_MOUNT_POINT.fullmatch(point) else b"/sys/fs/cgroup-%d" % len(mounts)
        alias = points.setdefault(_unescape(point), alias)
        flags = b",".join(option for option in options.split(b",") if b"=" not in option)
        mounts.append(b"0 0 0:0 %s %s rw - %s %s %s\n" % (rename(_unescape(root)), alias, kind, kind, flags))
    if not points:  # the probe then tries these
        points = {
            point: point
            for point in (b"/sys/fs/cgroup" + end for end in (b"", b"/memory", b"/cpu", b"/cpuset"))
        }

    result: Entries = {}
    for path, content in entries.items():
        above = [point for point in points if path.startswith(point + b"/")]
        if path == b"/proc/self/mountinfo":
            content = b"".join(mounts)
        elif path == b"/proc/self/cgroup":
            lines = _MEMBERSHIP.findall(content or b"")
            content = b"".join(head + rename(place.rstrip()) + b"\n" for head, place in lines)
        elif above:
            point = max(above, key=len)
            group, _, name = path.removeprefix(point).rpartition(b"/")
            path = points[point] + rename(group) + b"/" + name
        result[path] = content
    return result


def _unescape(path: bytes) -> bytes:
    return re.sub(rb"\\([0-3][0-7]{2})", lambda code: bytes([int(code[1], 8)]), path)
