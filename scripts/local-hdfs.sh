#!/usr/bin/env bash
# local-hdfs.sh fetch|start|stop [DIR]: a real Hadoop HDFS on loopback, to try things on. It needs a JDK and Maven.
# `fetch` only downloads Hadoop. `start` prints its webhdfs:// URL. `stop` deletes all that it stored.
set -euo pipefail
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/local-hdfs
cache=${HARPIST_CACHE:-/var/tmp/harpist-$UID}
home=${2:-$cache/local-hdfs}
jars=$cache/hadoop-$(cksum <"$here/pom.xml" | cut -d' ' -f1)

is_running() {
    [[ -f $home/pid ]] && ps -o args= -p "$(<"$home/pid")" | grep -q LocalHdfs
}

fetch() {
    for tool in javac mvn; do
        command -v $tool >/dev/null || { echo "A local HDFS needs $tool. Install a JDK and Maven." >&2; exit 1; }
    done
    (umask 077 && mkdir -p "$cache")
    [[ -O $cache ]] || { echo "$cache belongs to another user. Set HARPIST_CACHE." >&2; exit 1; }
    if [[ ! -d $jars ]]; then
        echo "Fetching Hadoop with Maven. This happens once." >&2
        mvn --batch-mode --quiet --file "$here/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars.$$" >&2
        mv "$jars.$$" "$jars"
    fi
}

start() {
    fetch
    mkdir -p "$home"
    rm -f "$home/urls"
    java -Xmx1g -XX:TieredStopAtLevel=1 --add-opens=java.base/java.lang=ALL-UNNAMED -Djava.io.tmpdir="$home" \
        -Dtest.build.data="$home/data" -cp "$jars/*" "$here/LocalHdfs.java" "$home" >"$home/log" 2>&1 </dev/null &
    echo $! >"$home/pid"
    for _ in {1..900}; do
        [[ -f $home/urls ]] && return
        kill -0 $! 2>/dev/null || break
        sleep 0.2
    done
    kill $! 2>/dev/null || true
    echo "HDFS did not start:" "$(tail -20 "$home/log")" >&2
    exit 1
}

case ${1:-} in
    fetch) fetch ;;
    start)
        is_running || start
        head -1 "$home/urls"
        ;;
    stop)
        rm -f "$home/urls"
        while is_running; do kill "$(<"$home/pid")" 2>/dev/null || true; sleep 0.2; done
        rm -rf "$home/data" "$home/pid" "$home/log"
        ;;
    *) echo "usage: $0 fetch|start|stop [DIR]" >&2; exit 2 ;;
esac
