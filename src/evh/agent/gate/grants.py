"""Grants: who may use which capabilities, and until when. A token is a JWT signed with Ed25519."""

import os
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from evh.agent.gate.denial import Denied
from evh.agent.journal.chain import TenantStore
from evh.agent.journal.events import Grant
from evh.agent.stores.secret import Keys
from evh.project.errors import Refused

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

DEFAULT_SECONDS = 3600
CLOCK_SKEW = 5  # seconds by which an outside issuer's clock may differ from ours
AUDIENCE = "evh"
ALGORITHM = "EdDSA"
REVOKED = "revocation"


def signing_key(keys: Keys) -> "Ed25519PrivateKey":
    """The store's own key for grants."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return Ed25519PrivateKey.from_private_bytes(keys.grants)


def sign_grant(
    private_key: Any,
    *,
    tenant: str,
    agent: str,
    capabilities: Iterable[str],
    seconds: float = DEFAULT_SECONDS,
    id: str | None = None,
    now: float | None = None,
) -> str:
    """Issue a grant from outside the agent, which checks it with `grant_key=public_key`.

    Such an agent refuses a run that has no grant, and allows the issuer's clock to be five seconds off. Any other agent
    gives that run a grant for just its tools, which a resume never widens.

    Args:
        private_key: An Ed25519 key, as an object or as PEM.
        tenant: The one tenant that it is for.
        agent: The one agent that it is for.
        capabilities: The exact names that it allows.
        seconds: How long it lasts.
        id: The name by which it can be revoked. Default: a random one.
        now: Unix time. Default: the present.

    Returns:
        The token, for `run(..., grant=)`.

    Raises:
        Refused: `capabilities` is one str, and not a list.
    """
    import jwt

    if isinstance(capabilities, str):
        raise Refused("`capabilities` takes a list of names.", f"Write [{capabilities!r}].")
    claims = {
        "jti": id or os.urandom(12).hex(),
        "aud": AUDIENCE,
        "tenant": tenant,
        "sub": agent,
        "capabilities": sorted(set(capabilities)),
        "exp": (time.time() if now is None else now) + seconds,
    }
    return jwt.encode(claims, jwt.Key.load(private_key, ALGORITHM))


def read_grant(token: str, public_key: Any) -> Grant | None:
    """What a token says, or None if it is not genuine. Its expiry is checked at each call, not here."""
    import jwt

    try:
        claims = verified_claims(token, public_key)
        names = {"id": "jti", "tenant": "tenant", "agent": "sub", "capabilities": "capabilities", "expires": "exp"}
        return msgspec.convert({field: claims.get(claim) for field, claim in names.items()}, Grant)
    except jwt.InvalidKeyError:
        raise Refused("`grant_key` is not an Ed25519 public key.", "Give the key object, or its PEM text.") from None
    except (jwt.InvalidTokenError, ValueError, msgspec.ValidationError):
        return None


def verified_claims(token: str, public_key: Any) -> dict[str, Any]:
    """A token's claims, if its signature and audience are right."""
    import jwt

    key = jwt.Key.load(public_key, ALGORITHM)
    return jwt.decode(token, key, [ALGORITHM], audience=AUDIENCE, leeway=CLOCK_SKEW, options={"verify_exp": False})


def check(grant: Grant | None, tenant_store: TenantStore, agent: str, capability: str, now: float) -> None:
    """Deny a call that the run's grant does not cover at this moment."""
    if grant is None:
        raise Denied("grant_invalid", "The run's grant is not genuine.")
    check_tenant(grant, tenant_store.tenant)
    check_agent(grant, agent)
    check_expiry(grant, now)
    check_revocation(grant, tenant_store)
    check_capability(grant, capability)


def check_tenant(grant: Grant, tenant: str) -> None:
    """Deny under another tenant's grant."""
    if grant.tenant != tenant:
        raise Denied("grant_tenant", "The run's grant is for another tenant.")


def check_agent(grant: Grant, agent: str) -> None:
    """Deny under another agent's grant."""
    if grant.agent != agent:
        raise Denied("grant_agent", "The run's grant is for another agent.")


def check_expiry(grant: Grant, now: float) -> None:
    """Deny under a grant that has expired. The default grant lasts as long as its session."""
    if now >= grant.expires and not grant.default:
        raise Denied("grant_expired", "The run's grant has expired.")


def check_revocation(grant: Grant, tenant_store: TenantStore) -> None:
    """Deny under a grant that was revoked."""
    if tenant_store.store.get(tenant_store.tenant, REVOKED, grant.id) is not None:
        raise Denied("grant_revoked", "The run's grant was revoked.")


def check_capability(grant: Grant, capability: str) -> None:
    """Deny a tool whose capability the grant does not list."""
    if capability not in grant.capabilities:
        raise Denied("capability", f"The run's grant does not include {capability}.")
