# shellcheck shell=bash
# Installs servers into the per-user cache and runs them on loopback. Sourced by ./dev.

readonly CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/lontra"
readonly MYSQL_VERSION=8.4.2
readonly MYSQL_HOME="$CACHE/mysql-$MYSQL_VERSION"
# One folder for each running process; every checkout has its own.
readonly RUN="$ROOT/.dev/run"

fail() {
  echo "dev: $*" >&2
  exit 1
}

# conda_install PREFIX PACKAGE...
conda_install() {
  local prefix=$1
  shift
  [[ -e $prefix/.complete ]] && return
  command -v micromamba >/dev/null || fail "micromamba is needed to install $*; put it on PATH"
  echo "dev: installing $*" >&2
  rm -rf "$prefix"
  mkdir -p "$CACHE"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
  touch "$prefix/.complete"
}

install_mysql() {
  conda_install "$MYSQL_HOME" "mysql-server=$MYSQL_VERSION" "mysql-client=$MYSQL_VERSION"
  # Copying an initialised data directory is much quicker than making one.
  if [[ ! -d $MYSQL_HOME/empty ]]; then
    rm -rf "$MYSQL_HOME/empty.new"
    "$MYSQL_HOME/bin/mysqld" --no-defaults --initialize-insecure --user="$(id -un)" \
      --datadir="$MYSQL_HOME/empty.new" --log-error="$MYSQL_HOME/initialize.log" ||
      fail "MySQL did not initialise; see $MYSQL_HOME/initialize.log"
    rm "$MYSQL_HOME/empty.new/auto.cnf" # each copy makes its own server_uuid
    mv "$MYSQL_HOME/empty.new" "$MYSQL_HOME/empty"
  fi
}

# Below the range that the kernel gives to outgoing connections.
free_port() {
  local port
  while port=$((20000 + RANDOM % 12000)); (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do :; done
  echo "$port"
}

# A process id can be reused, so it counts only together with its start time.
started_at() { ps -o stat=,lstart= -p "$1" | awk '$1 !~ /^Z/ { $1 = ""; print }'; }

is_running() {
  local dir=$RUN/$1
  [[ -s $dir/started && $(started_at "$(<"$dir/pid")") == "$(<"$dir/started")" ]]
}

# spawn NAME COMMAND...
spawn() {
  local dir=$RUN/$1
  shift
  mkdir -p "$dir"
  nohup "$@" </dev/null >>"$dir/log" 2>&1 &
  echo $! >"$dir/pid"
  started_at $! >"$dir/started" || true
  disown
}

# Ends a process and keeps its files.
halt() {
  is_running "$1" || return 0
  kill -KILL "$(<"$RUN/$1/pid")"
  while is_running "$1"; do sleep 0.05; done
}

# Ends every process whose name starts with the prefix, and deletes its files.
remove() {
  local dir
  for dir in "$RUN/${1-}"*; do
    [[ -d $dir ]] || continue
    halt "$(basename "$dir")"
    rm -rf "$dir"
  done
}

# sql NAME CLIENT_ARGUMENT...
sql() {
  local port
  port=$(<"$RUN/$1/port")
  shift
  "$MYSQL_HOME/bin/mysql" --no-defaults --host=127.0.0.1 --port="$port" --user=root "$@"
}

# up_mysql NAME MYSQLD_FLAG...: prints the URL. A halted server returns with its data and port.
up_mysql() {
  local name=$1 dir=$RUN/$1
  shift
  install_mysql
  if [[ ! -d $dir/data ]]; then
    mkdir -p "$dir"
    cp -R "$MYSQL_HOME/empty" "$dir/data"
    free_port >"$dir/port"
  fi
  local port
  port=$(<"$dir/port")
  if ! is_running "$name"; then
    rm -f "$dir/data/mysql.sock.lock"
    # The socket's path is relative because an absolute one may be too long.
    spawn "$name" "$MYSQL_HOME/bin/mysqld" --no-defaults --user="$(id -un)" \
      --datadir="$dir/data" --bind-address=127.0.0.1 --port="$port" --server-id="$port" \
      --socket=mysql.sock --mysqlx=OFF "$@"
  fi
  until sql "$name" --execute='DO 1' 2>/dev/null; do
    is_running "$name" || fail "$name did not start: $(tail -n 5 "$dir/log")"
    sleep 0.1
  done
  echo "mysql://root@127.0.0.1:$port"
}
