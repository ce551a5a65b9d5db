"""Buckets on the emulators of S3, GCS and Azure that .ci/services/ starts. An emulator is not the service."""

import os
from contextlib import contextmanager
from datetime import timedelta
from uuid import uuid4

import httpx
import pytest
from support import s3

from dq_ledger import Ledger
from dq_ledger.base.times import now

# On Google's own machines, gcsfs would otherwise call the metadata server.
os.environ.update(GCSFS_NO_TELEMETRY="1", NO_GCE_CHECK="true")

NAMES = [pytest.param(name, marks=pytest.mark.service) for name in ("s3", "gcs", "azure")]
_KEY = "ZHVtbXk="


class _Bucket:
    def __init__(self, scheme, variable, script):
        assert variable in os.environ, f"start the emulator with .ci/services/{script}.sh, and set {variable}"
        self.name, self.endpoint = f"test-{uuid4().hex}", os.environ[variable]
        self.url = f"{scheme}://{self.name}/dq"

    def ledger(self, proxy=None):
        return Ledger(self.url, self.options(proxy))


class Gcs(_Bucket):
    def __init__(self):
        super().__init__("gs", "DQ_TEST_GCS_ENDPOINT", "fake-gcs")
        httpx.post(f"{self.endpoint}/storage/v1/b", json={"name": self.name}, trust_env=False).raise_for_status()

    def options(self, proxy=None, bucket=None):
        return {"token": "anon", "project": "tests", "endpoint_url": (proxy or self).endpoint}


class Azure(_Bucket):
    def __init__(self):
        from azure.storage.blob import BlobServiceClient

        super().__init__("abfs", "DQ_TEST_AZURE_ENDPOINT", "azurite")
        self.owner = f"AccountName=tests;AccountKey={_KEY};BlobEndpoint={self.endpoint}/tests"
        with BlobServiceClient.from_connection_string(self.owner) as service:
            service.create_container(self.name)

    def options(self, proxy=None, bucket=None, rights="rcl"):
        """With the SAS that docs/deployment.md asks for: read, create and list."""
        from azure.storage.blob import generate_container_sas

        signature = generate_container_sas(
            "tests", bucket or self.name, _KEY, permission=rights, expiry=now() + timedelta(hours=1)
        )
        return {"connection_string": f"BlobEndpoint={(proxy or self).endpoint}/tests;SharedAccessSignature={signature}"}


@contextmanager
def new_bucket(name):
    """The emulators of GCS and Azure keep their buckets in memory, so only S3's are deleted."""
    if name == "s3":
        with s3.new_bucket() as bucket:
            yield bucket
    else:
        yield {"gcs": Gcs, "azure": Azure}[name]()
