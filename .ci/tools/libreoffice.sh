# LibreOffice Calc, which the tests use to open and save a label sheet as a person would.
if ! command -v soffice >/dev/null; then
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install --yes --no-install-recommends libreoffice-calc
fi
mkdir -p "$EVH_TOOLS/bin"
[ -e "$EVH_TOOLS/bin/soffice" ] || ln -sf "$(command -v soffice)" "$EVH_TOOLS/bin/soffice"
