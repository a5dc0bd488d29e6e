# shellcheck shell=bash disable=SC2034,SC2154 # ./dev reads these lists, and sets `root` and `build`.
# What the project needs, and how ./dev installs it.

# Verdicts differ between versions, so each checker is pinned. Debian 12 has both of these.
llvm=16
tidy_llvm=22 # It passes over system headers, where earlier ones spend most of their time.
python_linters=(ruff==0.17.8 mypy==2.5.0)
python_test_packages=(numpy pytest cloudpickle ml_dtypes build)
nanobind_version=3.1.0
nvrtc_wheel=nvidia-cuda-nvrtc-cu12==12.9.86
dpcpp_version=2025.3.2
# Outside the checkout, since it takes 3 GB: all checkouts and CI runs share it.
own_dpcpp=${XDG_CACHE_HOME:-$HOME/.cache}/peerloom-dev/dpcpp-$dpcpp_version
# Outside too, so that pip's builds in the tests find the binding's objects in ccache.
own_nanobind=${XDG_CACHE_HOME:-$HOME/.cache}/peerloom-dev/nanobind-$nanobind_version
torch_wheels=(torch==2.16.0 transformers==5.27.1 expecttest==0.3.0 pillow)
own_torch=${XDG_CACHE_HOME:-$HOME/.cache}/peerloom-dev/$(IFS=+ && echo "${torch_wheels[*]//==/-}")
# Debian 12's OpenSHMEM, of Open MPI 4.1.4, crashes at exit.
openmpi_version=5.0.11
own_openmpi=${XDG_CACHE_HOME:-$HOME/.cache}/peerloom-dev/openmpi-$openmpi_version
shmem_wheels=(nvidia-nvshmem-cu13==3.4.5 ishmem-devel==1.6.0)
own_shmem_wheels=${XDG_CACHE_HOME:-$HOME/.cache}/peerloom-dev/$(IFS=+ && echo "${shmem_wheels[*]//==/-}")

# Each need is PACKAGE, or PACKAGE:PROGRAM where that program will do wherever it comes from.
build_needs=(g++:c++ cmake:cmake ninja-build:ninja ccache:ccache libhwy-dev libfmt-dev libcli11-dev nlohmann-json3-dev
  libxxhash-dev libucx-dev)
test_build_needs=(libgtest-dev libgmock-dev libpmix-dev libze-dev python3:python3)
test_needs=(openmpi-bin:mpirun.openmpi mpich:mpiexec.mpich iproute2:ip util-linux:nsenter libopenblas0-serial)
lint_needs=("clang-format-$llvm:clang-format-$llvm" "clang-tidy-$tidy_llvm:clang-tidy-$tidy_llvm"
  "clang-$tidy_llvm:clang++-$tidy_llvm" shellcheck:shellcheck git:git)

python_options=()

have() { command -v "$1" >/dev/null; }

is_met() {
  if [[ $1 == *:* ]]; then
    have "${1#*:}"
  else
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
  fi
}

# Never fails: CMake fetches the libraries that are still missing, and a missing program speaks for itself.
install_packages() {
  local need missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  have apt-get || return 0
  for need in "$@"; do
    is_met "$need" || missing+=("${need%%:*}")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! have sudo || ! { [[ -t 0 ]] || sudo -n true 2>/dev/null; }; then
      say "going on without these, which only root can install: ${missing[*]}"
      return 0
    fi
    apt=(sudo "${apt[@]}")
  fi
  say "installing with apt: ${missing[*]}"
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null || say "apt failed; going on without"
}

# Installs Python packages in an environment of their own under $build, unless they are there.
install_python_packages() {
  local folder=$build/$1
  shift
  local stamp="$folder/installed $*"
  [[ -e $stamp ]] && return 0
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  say "installing with pip, in $folder: $*"
  python3 -m venv "$folder" &&
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@" &&
    touch "$stamp"
}

# Makes $build/venv, which imports the package from $build/python, and has CMake build it there.
provide_python() {
  local python=$build/venv/bin/python headers
  headers=$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [[ -e $headers/Python.h ]] || install_packages python3-dev
  if [[ -e $headers/Python.h ]] && install_python_packages venv "${python_test_packages[@]}" && {
    [[ -d $own_nanobind/nanobind ]] ||
      "$python" -m pip install --quiet --disable-pip-version-check --target "$own_nanobind" "nanobind==$nanobind_version"
  }; then
    printf '%s\n' "$build/python" "$own_nanobind" >"$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/peerloom.pth"
    cp "$root/python/peerloom_symmmem.pth" "$build"/venv/lib/python*/site-packages/
    ln -sf ../../bin/peerloom "$build/venv/bin/peerloom"
    python_options=(-DPEERLOOM_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python" -Dnanobind_ROOT="$own_nanobind/nanobind/cmake")
  else
    do_without "What the Python package needs" "import it"
  fi
}

install_torch() {
  mkdir -p "$(dirname "$1")" || return
  (
    flock 9
    [[ ! -e $1/installed ]] || exit 0
    say "installing with pip, in $1: ${torch_wheels[*]} (5 GB on disk)"
    rm -rf "$1"
    "$build/venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --no-cache-dir \
      --target "$1" "${torch_wheels[@]}" && touch "$1/installed"
  ) 9>"$1.lock"
}

# Lets $build/venv import PyTorch, from a folder that all checkouts share.
provide_torch() {
  local python=$build/venv/bin/python folder
  if folder=$own_torch-$("$python" -c 'import sys; print(sys.implementation.cache_tag)') && install_torch "$folder"; then
    echo "$folder" >"$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/torch.pth"
  else
    do_without PyTorch "run under it"
  fi
}

# With NVRTC, the tests compile the generated kernels even where no GPU can run them.
provide_nvrtc() {
  local major
  for major in 13 12; do
    if python3 -c "import ctypes; ctypes.CDLL('libnvrtc.so.$major')" 2>/dev/null; then return 0; fi
  done
  if install_python_packages tools "$nvrtc_wheel"; then
    local folders=("$build"/tools/lib/python*/site-packages/nvidia/cuda_nvrtc/lib)
    export LD_LIBRARY_PATH=${folders[0]}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  else
    do_without NVRTC "compile CUDA kernels"
  fi
}

# Prints the path of DPC++'s compiler, if there is one.
find_icpx() {
  local icpx
  for icpx in "${CMPLR_ROOT:+$CMPLR_ROOT/bin/icpx}" "$(command -v icpx)" /opt/intel/oneapi/compiler/latest/bin/icpx; do
    if [[ -x $icpx ]]; then
      echo "$icpx"
      return
    fi
  done
  if [[ -e $own_dpcpp/installed && -x $own_dpcpp/bin/icpx ]]; then echo "$own_dpcpp/bin/icpx"; fi
}

install_dpcpp() {
  local from=(--yes --quiet --prefix "$own_dpcpp" --override-channels --channel conda-forge)
  mkdir -p "$(dirname "$own_dpcpp")" || return
  (
    flock 9
    [[ -z $(find_icpx) ]] || exit 0
    say "installing with micromamba, in $own_dpcpp: DPC++ $dpcpp_version (640 MB, 3 GB on disk, Intel's licence)"
    rm -rf "$own_dpcpp"
    # The newest TBB needs a newer libstdc++ than Debian 12 has, and DPC++ then finds no device.
    micromamba create "${from[@]}" {dpcpp_impl_linux-64,intel-sycl-rt,intel-opencl-rt}"=$dpcpp_version" &&
      micromamba install "${from[@]}" --no-deps tbb=2022.1.0 &&
      touch "$own_dpcpp/installed"
  ) 9>"$own_dpcpp.lock"
}

provide_dpcpp() {
  if [[ -z $(find_icpx) ]] && have micromamba; then install_dpcpp || say "micromamba failed"; fi
  [[ -z $(find_icpx) ]] || return 0
  say "to get DPC++, install micromamba and run this again, or install Intel's oneAPI DPC++ compiler 2025.3 or" \
    "later and source its setvars.sh; see docs/sycl.md"
  do_without DPC++ "run on SYCL"
}

install_openmpi() {
  mkdir -p "$(dirname "$own_openmpi")" || return
  (
    flock 9
    [[ ! -e $own_openmpi/installed ]] || exit 0
    say "installing with micromamba, in $own_openmpi: Open MPI $openmpi_version, for its OpenSHMEM (260 MB on disk)"
    rm -rf "$own_openmpi"
    micromamba create --yes --quiet --prefix "$own_openmpi" --override-channels --channel conda-forge \
      "openmpi=$openmpi_version" >/dev/null && touch "$own_openmpi/installed"
  ) 9>"$own_openmpi.lock"
}

provide_openshmem() {
  [[ -z ${OpenSHMEM_ROOT:-} ]] || return 0
  if have micromamba; then install_openmpi || say "micromamba failed"; fi
  [[ ! -e $own_openmpi/installed ]] || return 0
  say "to get OpenSHMEM, install micromamba and run this again, or set OpenSHMEM_ROOT to Open MPI 5's prefix"
  do_without OpenSHMEM "run on its heap"
}

install_shmem_wheels() {
  [[ ! -e $own_shmem_wheels/installed ]] || return 0
  install_python_packages tools pip && mkdir -p "$(dirname "$own_shmem_wheels")" || return
  (
    flock 9
    [[ ! -e $own_shmem_wheels/installed ]] || exit 0
    say "installing with pip, in $own_shmem_wheels: ${shmem_wheels[*]} (80 MB, NVIDIA's and Intel's licences)"
    rm -rf "$own_shmem_wheels"
    "$build/tools/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps \
      --target "$own_shmem_wheels" "${shmem_wheels[@]}" && touch "$own_shmem_wheels/installed"
  ) 9>"$own_shmem_wheels.lock"
}

# With their headers, the tests check the calls to NVSHMEM and Intel SHMEM even where no GPU can run them.
provide_gpu_shmem() { install_shmem_wheels || do_without "NVSHMEM or Intel SHMEM" "compile their calls"; }

do_without() {
  [[ -z ${CI:-} ]] || die "$1 cannot be installed, and CI may not skip the tests that $2"
  say "$1 is missing, so the tests that $2 will be skipped"
}
