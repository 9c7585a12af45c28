"""One secret, and the keys that come from it."""

import hmac
import os
from base64 import b64decode, b64encode
from hashlib import blake2b
from pathlib import Path

from evh.project.errors import Refused
from evh.project.files import sync_folder

SECRET_VARIABLE = "EVH_SECRET"
SHORTEST_SECRET = 16
NONCE_BYTES = 12
SECRET_FILE = "evh.secret"
PRIVATE = ".private"  # how the name of the folder that holds it, and the claims, ends


class Keys:
    """A key for each purpose: grants, the hashes of arguments, the chain, and secret arguments."""

    def __init__(self, secret: bytes) -> None:
        self.grants, self._arguments, chain = (
            hmac.digest(secret, purpose, "sha256") for purpose in (b"grants", b"arguments", b"chain")
        )
        self._encryption = hmac.digest(secret, b"encryption", "sha256")
        self._chain = blake2b(key=chain, digest_size=16)

    def sign(self, *parts: str) -> str:
        """A keyed hash. Only the last part may hold a NUL, which parts them."""
        digest = self._chain.copy()
        digest.update("\0".join(parts).encode())
        return digest.hexdigest()

    def hash_arguments(self, data: bytes) -> str:
        """Keyed, since a plain hash would give away small amounts to anyone who tried them all."""
        return hmac.digest(self._arguments, data, "sha256").hex()

    def encrypt(self, text: str) -> str:
        """With AES-GCM. The nonce is a keyed hash of the text, so the same run gives the same bytes."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = bytes.fromhex(self.sign("", "nonce", text))[:NONCE_BYTES]
        return b64encode(nonce + AESGCM(self._encryption).encrypt(nonce, text.encode(), None)).decode()

    def decrypt(self, stored: str) -> bytes:
        """What `encrypt` was given, in UTF-8."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        data = b64decode(stored)
        return AESGCM(self._encryption).decrypt(data[:NONCE_BYTES], data[NONCE_BYTES:], None)


def secret_from_environment() -> bytes | None:
    """The fleet's secret, if it is set."""
    secret = os.environ.get(SECRET_VARIABLE, "").strip()
    if 0 < len(secret) < SHORTEST_SECRET:
        raise Refused(
            f"{SECRET_VARIABLE} is shorter than {SHORTEST_SECRET} characters.", "Make one with: openssl rand -hex 32"
        )
    return os.fsencode(secret) or None


def find_secret(folder: Path) -> bytes | None:
    """The fleet's secret, else the one in the private folder, if it can be read."""
    path = folder / SECRET_FILE
    try:
        return secret_from_environment() or (path.is_file() and path.read_bytes().strip()) or None
    except PermissionError:
        return None


def make_secret(folder: Path) -> None:
    """Make a secret that git will pass over, unless one exists. The caller holds a lock on the private folder."""
    path = folder / SECRET_FILE
    if secret_from_environment() or path.exists():
        return
    (folder / ".gitignore").write_text("*\n")
    partial = path.with_name(f"{path.name}.partial")
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        print(os.urandom(32).hex(), file=file, flush=True)
        os.fsync(file.fileno())
    partial.rename(path)
    sync_folder(folder)
    sync_folder(folder.parent)
