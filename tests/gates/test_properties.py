"""Gates against the views and their own replays, on random histories. DQ_TEST_SEEDS=20 tries 20 times as many."""

import os

from support.histories import day
from support.worlds import World

from dq_ledger import QualityPolicy, connect, evaluate_gate, revoke_waiver, waive
from dq_ledger.gates.deciding import assess, record_decision
from dq_ledger.gates.explaining import replay
from dq_ledger.ledger.reader import Reader

TIMES = int(os.environ.get("DQ_TEST_SEEDS", "1"))


def decide(world, asset, policy, triggers=()):
    return assess(Reader(world.ledger), asset, QualityPolicy(**policy), now=day(world.today + 1), triggers=triggers)


def waive_something(world, asset):
    """Returns the rule's name or the run's id, and the waiver."""
    entry = world.random.choice([entry for entry in world.histories[asset] if entry.rules])
    subject = {"rule": entry.rules[0].name} if world.chance(0.5) else {"run_id": entry.run[1]}
    return *subject.values(), waive(asset, **subject, duration="1d", reason="test", by="test", ledger=world.ledger)


def test_gates_and_views_agree_on_runs_windows_and_scores(memory_ledger):
    assets = [f"asset{seed}" for seed in range(12 * TIMES)]
    for seed, asset in enumerate(assets):
        world = World(seed, memory_ledger)
        for _ in range(40):
            world.step(asset)
    with connect(memory_ledger) as views:
        for last in (1, 3, 100):
            rows = views.execute(
                "SELECT asset, run_id, as_of, position, score, blocked, min_last_n, mean_last_n "
                f"FROM rolling_scores({last}) WHERE score IS NOT NULL ORDER BY as_of, position"
            ).fetchall()
            for asset in assets:
                window = [row[1:] for row in rows if row[0] == asset][-last:]
                facts = assess(Reader(memory_ledger), asset, QualityPolicy(min_score=0, last=last)).facts
                decision = evaluate_gate(asset, ledger=memory_ledger, min_score=0, last=last)
                assert [(run.run_id, run.as_of, run.position, run.score, run.blocked) for run in decision.window] == [
                    row[:5] for row in window
                ], asset
                scores = [gated.score for gated in facts.window]
                assert (float(min(scores)), float(sum(scores) / len(scores))) == window[-1][5:], asset


def grow(world, graph, unchecked, steps):
    for _ in range(steps):
        asset = world.random.choice(list(graph))
        world.step(asset, graph[asset], checks=asset not in unchecked)


def lineage_world(seed):
    world = World(seed)
    world.badness /= 3
    graph = world.graph(cycles=seed % 2)
    unchecked = {asset for asset in graph if asset != "a0" and graph[asset] and world.chance(0.25)}
    for asset in reversed(graph):
        world.step(asset, () if seed % 2 else graph[asset], checks=asset not in unchecked)
    return world, graph, unchecked


def test_a_recorded_decision_replays_to_the_same_answer_whatever_follows():
    for seed in range(15 * TIMES):
        world, graph, unchecked = lineage_world(seed)
        recorded = []
        for _ in range(5):
            grow(world, graph, unchecked, 6)
            checked = [asset for asset in graph if any(entry.rules for entry in world.histories[asset])]
            _, waiver = waive_something(world, world.random.choice(checked))
            policy = world.policy() | {"upstream": world.chance(0.7)}
            decision = decide(world, "a0", policy, world.triggers("a0")).decision()
            recorded.append(record_decision(world.ledger, decision))
            if world.chance(0.5):
                revoke_waiver(waiver.asset, waiver.id, by="test", ledger=world.ledger)
        for decision in recorded:
            again = replay(world.ledger, "a0", decision.position)
            assert again.same_as_recorded
            assert again.decision.to_dict() == decision.to_dict(), seed
