"""Lets HEVC's open groups be skipped and split like closed ones.

The pictures that lead a keyframe are shown before it, and may depend on the group before. So they
are counted to that group, which *borrows* the keyframe in order to decode them.
"""

from collections.abc import Iterable, Iterator

from attrs import evolve

from executor.video.demux.codecs.hevc import HevcInspector
from executor.video.demux.recording import Coded
from executor.video.demux.timeline import Feed, Frame, PictureGroup


def closed(items: Iterable[PictureGroup | Coded]) -> Iterator[PictureGroup | Coded]:
    """Groups that each decode on their own."""
    items = iter(items)
    last: PictureGroup | None = None
    for item in items:
        if isinstance(item, Coded):
            if last:
                yield last
            yield item
            yield from items
            return
        if last:
            last, item = _lend(last, item)
            yield last
        last = item
    if last:
        yield last


def _lend(before: PictureGroup, group: PictureGroup) -> tuple[PictureGroup, PictureGroup]:
    key, *rest = group.packets
    leading = [each for each in rest if each[1].leads]
    if not leading:
        return before, group
    shown = sum(not coded.hidden for coded, _ in leading)
    return (
        PictureGroup(
            [*before.packets, key, *leading], [*before.frames, *group.frames[:shown]], key[0]
        ),
        PictureGroup([key, *rest[len(leading) :]], group.frames[shown:]),
    )


def spliced(feeds: Iterable[Feed], inspector: HevcInspector) -> Iterator[Feed]:
    """One stream for one decoder, which has each keyframe once and is told of every gap."""
    last = None
    for feed in _without_repeats(feeds):
        first = feed.packets[0] if feed.packets else None
        follows_a_gap = first and first.keyframe and last is not None and first.stamp != last + 1
        if first and follows_a_gap and (data := inspector.as_broken_link(bytes(first.packet))):
            yield evolve(feed, packets=[first.holding(data), *feed.packets[1:]])
        else:
            yield feed
        last = feed.packets[-1].stamp if feed.packets else last


def _without_repeats(feeds: Iterable[Feed]) -> Iterator[Feed]:
    """A borrowed keyframe's picture is expected with the feed that borrows it."""
    held: Feed | None = None
    for feed in feeds:
        rest = feed
        if held and held.borrowed and feed.frames and feed.packets[0].stamp == held.borrowed.stamp:
            shown = not held.borrowed.hidden
            yield Feed(held.packets, [*(held.frames or ()), *feed.frames[:shown]])
            rest = Feed(feed.packets[1:], feed.frames[shown:], feed.borrowed)
        elif held:
            yield _unclaimed(held)
        held = rest if rest.borrowed else None
        if not held:
            yield rest
    if held:
        yield _unclaimed(held)


def _unclaimed(feed: Feed) -> Feed:
    if feed.borrowed is None or feed.borrowed.hidden:
        return feed
    unwanted = Frame(-1, 0, keyframe=True, kept=False, stamp=feed.borrowed.stamp)
    return Feed(feed.packets, [*(feed.frames or ()), unwanted])
