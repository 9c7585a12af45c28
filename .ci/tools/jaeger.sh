# Jaeger, a real trace back end, from conda-forge.
tools="${EVH_TOOLS:-$HOME/.cache/evh-tools}"
mkdir -p "$tools/bin"

if [ ! -x "$tools/bin/jaeger-all-in-one" ]; then
  rm -rf "$tools/jaeger"
  micromamba create -q -y -p "$tools/jaeger" -c conda-forge jaeger-all-in-one
  test -x "$tools/jaeger/bin/jaeger-all-in-one"
  ln -sf "$tools/jaeger/bin/jaeger-all-in-one" "$tools/bin/jaeger-all-in-one"
fi
