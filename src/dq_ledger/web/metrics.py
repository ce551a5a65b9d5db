"""`/metrics`: the gauges of the assets that the user may read, for Prometheus."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from dq_ledger.query.gauges import GAUGES, GaugeValue, readings, statuses
from dq_ledger.web.faults import open_faults
from dq_ledger.web.viewer import CurrentViewer

router = APIRouter()


@dataclass
class _Gauges(Collector):
    readings: list[GaugeValue]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {name: GaugeMetricFamily(f"dq_{name}", text, labels=["asset"]) for name, text in GAUGES.items()}
        for reading in self.readings:
            families[reading.gauge].add_metric([reading.asset], reading.value)
        yield from families.values()


@router.get("/metrics")
def metrics(viewer: CurrentViewer) -> Response:
    holds = viewer.holds()
    assets = viewer.rows(f"SELECT asset, status, score FROM {statuses(holds)} WHERE {viewer.of_assets(None)}")
    found = readings(assets, open_faults(viewer, "true"), holds)
    return Response(generate_latest(_Gauges(list(found))), media_type=CONTENT_TYPE_LATEST)
