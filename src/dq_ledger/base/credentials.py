"""An Airflow connection's fields as fsspec options, read as that cloud's own provider reads them."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dq_ledger.base.redact import protocol_of
from dq_ledger.errors import DQError

Options = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Login:
    """What a connection holds."""

    conn_id: str
    conn_type: str | None
    host: str | None
    login: str | None
    password: str | None
    extra: Mapping[str, Any]

    def field(self, *names: str) -> Any:
        """The first of these extras that is filled in. Connections made in older forms have them prefixed."""
        spellings = (spelling for name in names for spelling in (name, f"extra__{self.conn_type}__{name}"))
        return next(filter(None, map(self.extra.get, spellings)), None)

    def refusal(self, what: str) -> DQError:
        return DQError(f"the connection {self.conn_id!r} {what}")


def fsspec_options(url: str, login: Login) -> Options:
    """The options that reach the URL with this login. What the login leaves out is left to the environment."""
    protocol = protocol_of(url)
    for protocols, conn_types, read in _CLOUDS:
        if protocol in protocols:
            if login.conn_type not in (*conn_types, "generic", None, ""):
                raise login.refusal(f"is of type {login.conn_type!r}, and {protocol}:// needs one of {conn_types[0]!r}")
            return _filled(read(login))
    raise login.refusal(f"cannot be used for {protocol}://, only for s3://, gs:// and abfs://")


def _s3(login: Login) -> Options:
    key, secret = login.login, login.password
    if not (key and secret):
        key = login.field("aws_access_key_id") or key
        secret = login.field("aws_secret_access_key") or secret
    if bool(key) != bool(secret):
        raise login.refusal("has half a key: give the access key id as its login and the secret key as its password")
    service = (login.field("service_config") or {}).get("s3", {})
    config = dict(login.field("config_kwargs") or {})
    unsigned = config.get("signature_version") == "unsigned"
    return {
        "key": key,
        "secret": secret,
        "token": login.field("aws_session_token"),
        "profile": login.field("profile_name"),
        "anon": unsigned or None,
        "endpoint_url": service.get("endpoint_url") or login.field("endpoint_url"),
        "client_kwargs": _filled({"region_name": login.field("region_name"), "verify": login.extra.get("verify")}),
        "config_kwargs": config,
    }


def _gcs(login: Login) -> Options:
    for name in ("impersonation_chain", "key_secret_name", "credential_config_file", "idp_issuer_url"):
        if login.field(name):
            raise login.refusal(
                f"uses {name}, which dq-ledger does not read; give it key_path or keyfile_dict, "
                "or leave the connection out and set GOOGLE_APPLICATION_CREDENTIALS"
            )
    path, key = login.field("key_path"), login.field("keyfile_dict")
    # gcsfs would send a path that leads nowhere as a token.
    if path and not Path(path).is_file():
        raise login.refusal("has a key_path that is no file on this machine")
    try:
        key = json.loads(key) if isinstance(key, str) else key
    except json.JSONDecodeError:
        raise login.refusal("has a keyfile_dict that is not JSON; paste the whole key file") from None
    return {
        "token": "anon" if login.field("is_anonymous") else path or key or "google_default",
        "project": login.field("project"),
        "endpoint_url": login.field("gcs.endpoint"),
        "requester_pays": login.field("gcs.requester-pays"),
    }


def _azure(login: Login) -> Options:
    if connection_string := login.field("connection_string"):
        return {"connection_string": connection_string}
    tenant, signature = login.field("tenant_id", "tenantId", "tenant"), login.field("sas_token") or ""
    if unread := next(filter(login.field, ("key_path", "key_json")), None):
        raise login.refusal(f"uses {unread}, which dq-ledger does not read; give it a login, a password and a tenant")
    # In these two types, the login is an application's id and the password its secret.
    is_application = bool(tenant) or login.conn_type in ("azure", "azure_data_lake")
    if (is_application and login.password and not tenant) or (tenant and not (login.login and login.password)):
        raise login.refusal(
            "has part of a service principal: give the client id as its login, the secret as its password, and the "
            "tenant. For an account's key, use a connection of type 'wasb'"
        )
    address, _, signature = signature.rpartition("?")
    host = re.sub(r"^\w+://", "", address or login.host or "").partition("/")[0]
    account = login.field("account_name") or (None if is_application else login.login) or host.partition(".")[0]
    blob_host = host.replace(".dfs.", ".blob.") if "." in host else None
    options = {"account_name": account or None, "account_host": login.field("account_host") or blob_host}
    if tenant:
        return options | {"tenant_id": tenant, "client_id": login.login, "client_secret": login.password}
    if signature:
        return options | {"sas_token": signature}
    if key := login.field("shared_access_key") or login.password or login.field("account_key"):
        return options | {"account_key": key}
    return options | {name: login.field(name) for name in ("managed_identity_client_id", "workload_identity_tenant_id")}


def _filled(options: Options) -> Options:
    return {name: value for name, value in options.items() if value not in (None, "", {})}


_CLOUDS: tuple[tuple[tuple[str, ...], tuple[str, ...], Callable[[Login], Options]], ...] = (
    (("s3", "s3a"), ("aws", "s3"), _s3),
    (("gs", "gcs"), ("google_cloud_platform",), _gcs),
    (("abfs", "abfss", "az"), ("wasb", "adls", "azure", "azure_data_lake"), _azure),
)
