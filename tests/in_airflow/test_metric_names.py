import pytest

from dq_ledger.airflow import metrics


@pytest.mark.parametrize("has_tags", [True, False])
def test_assets_named_in_another_script_keep_gauges_of_their_own(monkeypatch, has_tags):
    sent = []
    monkeypatch.setattr(metrics, "_any_on", lambda *_: has_tags)
    monkeypatch.setattr(metrics.internals, "gauge", lambda name, _, tags: sent.append(tags["asset"] if tags else name))
    metrics._send(("open_faults", asset, 0) for asset in ("orders", "注文", "顧客"))
    assert sent[0].endswith("orders") and len(set(sent)) == 3 and "".join(sent).isascii()
