"""Turns the links between runs into couplings between their models."""

from dataclasses import replace

from analytics.links.chain import Member
from analytics.links.joined import Joined, Place
from analytics.whatif.model import Around, Coupling, Model, Moment, Piece
from monitor.analysis.precedence import Node


def coupled(graph: Joined, models: dict[str, Model]) -> Around:
    """`models` are of the graph's members, each alone."""
    chain, couplings, models = graph.chain, [], models.copy()
    for member in chain.members.values():
        pieces = models[member.name].pieces.copy()
        couplings += _of_start(graph, member)
        for node in member.graph.nodes:
            if awaited := graph.awaited(member, node):
                couplings += _of_end(graph, member, node, pieces, models[member.name].now, awaited)
            if needed := graph.needed(member, node):
                couplings.append(_of_wait(graph, member, node, pieces, needed))
        models[member.name] = replace(models[member.name], pieces=pieces)
    shifts = {it.name: chain.shift(it) for it in chain.members.values()}
    return Around(
        "", models, shifts, {it.name: chain.start_of(it) for it in chain.members.values()}, couplings
    )


def _of_start(graph: Joined, member: Member) -> list[Coupling]:
    start = graph.end_of(Place(member, None))
    if triggers := graph.triggers(member):
        rest = start - max(it.end for it in triggers)
        return [Coupling(member.name, None, [one for it in triggers for one in _moments(graph, it)], rest)]
    if needed := graph.needed(member, None):
        return [Coupling(member.name, None, list(map(_end_of, needed)), 0, is_a_floor=True)]
    return []


def _of_end(
    graph: Joined, member: Member, node: Node, pieces: list[Piece], now: float, awaited: list[Place]
) -> list[Coupling]:
    piece, last = pieces[node.position], graph.last_of(member, node)
    if piece.failed and piece.until is not None:  # a sensor that gave up did so by its own clock
        return []
    if piece.until is not None and piece.start >= now:
        ready = max((pieces[at].end for at in piece.after), default=0)
        piece = pieces[node.position] = piece._replace(delay=max(piece.start - max(ready, now), 0))
    own = graph.own_time(member, node) if piece.start >= now else 0
    after = [it for it in _before(graph, last) if (it.run, it.piece) != (member.name, node.position)]
    return [Coupling(member.name, node.position, after, graph.rest(member, node), own, piece)]


def _of_wait(graph: Joined, member: Member, node: Node, pieces: list[Piece], needed: list[Place]) -> Coupling:
    """A further piece, which does nothing, ends when the task may start."""
    piece, moment = pieces[node.position], max(map(graph.end_of, needed)) - graph.chain.shift(member)
    moment = min(moment, piece.start)
    delay = min(piece.delay, max(piece.start - piece.lead - moment, 0))
    pieces[node.position] = piece._replace(after=(*piece.after, len(pieces)), delay=delay)
    pieces.append(Piece(piece.task, (), moment, moment, until=moment))
    return Coupling(member.name, len(pieces) - 1, list(map(_end_of, needed)), 0, 0, pieces[-1])


def _moments(graph: Joined, segment: Node) -> list[Moment]:
    """The segment ends with the last of these."""
    if not graph.is_midway(segment):
        return [_end_of(graph.place[segment])]
    return [it._replace(plus=it.plus + segment.end - segment.start) for it in _before(graph, segment)]


def _before(graph: Joined, segment: Node) -> list[Moment]:
    member, node = place = graph.place[segment]
    if node and not any(graph.place[it] == place for it in graph.could_hold(segment)):
        return [Moment(member.name, node.position, is_its_start=True)]
    return [one for it in graph.could_hold(segment) for one in _moments(graph, it)]


def _end_of(place: Place) -> Moment:
    return Moment(place.member.name, place.node.position if place.node else None)
