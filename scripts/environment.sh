# Sourced by quickstart and test. It finds Python and the driver, and fills a virtual environment.

root=$(cd "$(dirname "$(readlink -f "$0")")/.." && pwd)
venv=${MICROBENCH_VENV:-$root/.venv}

python=
for candidate in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11; do
  if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    python=$candidate
    break
  fi
done
if [ -z "$python" ]; then
  echo "microbench needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
  exit 3
fi

# Prints cu12 or cu13 to suit the driver, or nothing if there is no GPU.
cuda_extra() {
  "$python" - <<'PYTHON'
import ctypes

try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError:
    raise SystemExit
version, no_device = ctypes.c_int(), 100
driver.cuDriverGetVersion(ctypes.byref(version))
if version.value and driver.cuInit(0) != no_device:
    print("cu13" if version.value >= 13000 else "cu12")
PYTHON
}

# Prints the number of GPUs that CUDA offers.
gpu_count() {
  "$python" - <<'PYTHON'
import ctypes

driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
driver.cuInit(0)
driver.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
PYTHON
}

# install [EXTRA]...: does nothing if the environment already holds these extras of this project.
install() {
  local project stamp extra
  project="$root $(cksum <"$root/pyproject.toml")"
  stamp=$(cat "$venv/microbench-installed" 2>/dev/null || true)
  # Packages of two CUDA versions cannot share an environment.
  case "$stamp $*" in *" cu12"*" cu13"* | *" cu13"*" cu12"*) rm -r "$venv"; stamp= ;; esac
  [[ $stamp == "$project "* ]] || stamp=
  local missing=${stamp:+no}
  for extra; do [[ $stamp == *" $extra"* ]] || missing=; done
  [ "$missing" != no ] || return 0

  echo "Installing microbench${*:+ ($*)} into $venv" >&2
  if [ ! -x "$venv/bin/pip" ] && ! "$python" -m venv "$venv" >&2; then
    echo "Cannot make a virtual environment. On Debian or Ubuntu, install python3-venv." >&2
    exit 3
  fi
  local IFS=,
  "$venv/bin/python" -m pip install --quiet --editable "$root${*:+[$*]}" >&2
  IFS=' '
  echo "${stamp:-$project} $* " >"$venv/microbench-installed"
}
