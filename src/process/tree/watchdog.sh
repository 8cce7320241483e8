# Waits for the end of its input, then ends each process whose environment has the variable $1,
# and their descendants. Last it removes each temporary file whose path begins with $2.
mark=$1 files=$2
trap '' HUP INT TERM
read -r _

marked() {
  if [ -r /proc/self/environ ]; then
    grep -ls "$mark=" /proc/[0-9]*/environ | cut -d/ -f3
  else
    ps -AEww -o pid= -o command= | MARK=$mark awk 'index($0, ENVIRON["MARK"] "=") { print $1 }'
  fi
}

# A line for each living process: its id, its parent's and its process group's.
parents() {
  if [ -r /proc/self/stat ]; then
    cat /proc/[0-9]*/stat | sed -n 's/^\([0-9]*\) .*) [^Z] \([0-9]* [0-9]*\) .*/\1 \2/p'
  else
    ps -A -o pid= -o ppid= -o pgid=
  fi
}

# macOS hides the environment of its own programs, so a process also follows the leader of its group.
members() {
  parents | ROOTS="$* $(marked)" awk '
    BEGIN { split(ENVIRON["ROOTS"], roots); for (i in roots) member[roots[i]] }
    { parent[$1] = $2; group[$1] = $3 }
    END {
      do {
        grown = 0
        for (pid in parent) {
          if (!(pid in member) && (parent[pid] in member || group[pid] in member)) { member[pid]; grown = 1 }
        }
      } while (grown)
      for (pid in parent) if (pid in member) print pid
    }'
}

pids=$(members)
# The first two seconds are for a Hermes that has noticed the host's end too, and is tidying up.
for signal in 0 0 0 0 0 0 0 0 0 0 TERM 0 0 0 0 0 0 0 0 KILL KILL KILL; do
  pids=$(members $pids)
  [ -n "$pids" ] || break
  kill -$signal $pids
  sleep 0.2
done
rm -rf "${files:?}"*
