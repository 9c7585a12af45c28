# Debian's PostgreSQL server. The tests start a cluster of their own with it.
tools="${EVH_TOOLS:-$HOME/.cache/evh-tools}"
newest() { find /usr/lib/postgresql -path '*/bin/pg_ctl' 2>/dev/null | sort -V | tail -n 1 || true; }

if [ -z "$(newest)" ]; then
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends postgresql
fi
mkdir -p "$tools/bin"
ln -sf "$(newest)" "$tools/bin/pg_ctl"
"$tools/bin/pg_ctl" --version
