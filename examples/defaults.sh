# Sourced by the scripts beside it. rewardtree refuses a repeated option, so a script's own value gives way to the caller's.
# Set `given` to the caller's flags. Then `default NAMES VALUE` adds the first of NAMES to `flags`, unless one was given.
flags=()
default() {
  local name arg
  for arg in ${given[@]+"${given[@]}"}; do
    arg="${arg%%=*}"
    for name in $1; do
      if [ "${arg//_/-}" = "$name" ]; then return; fi
    done
  done
  flags+=("${1%% *}" "$2")
}

# Inside the package, the scripts run its own build. A copy of this folder runs the command on the PATH.
rewardtree="$(dirname "$0")/../dist/cli/main.js"
if [ ! -x "$rewardtree" ]; then rewardtree=rewardtree; fi
