# Chromium and a font, for the tests that drive the pages.
tools="${EVH_TOOLS:-$HOME/.cache/evh-tools}"
if ! command -v chromium >/dev/null || [ ! -d /usr/share/fonts/opentype/inter ]; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    chromium fonts-inter fonts-dejavu-core
fi
mkdir -p "$tools/bin"
ln -sf "$(command -v chromium)" "$tools/bin/chromium"
