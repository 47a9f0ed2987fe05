#!/usr/bin/env bash
# Installs a real model server for the CPU, or FiftyOne's database, in a folder of its own, for the tests. It needs micromamba.
#
#     tools/install_engine.sh ollama|vllm|mongodb FOLDER
set -euo pipefail
engine=$1
mkdir -p "$(dirname "$2")"
folder=$(realpath -m "$2")

create() {
  micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$@"
}

# The published builds need CUDA or AVX-512, and this release compiles with no further download.
build_vllm() {
  create python=3.11 'pytorch=2.8.0=cpu_mkl*' 'torchvision=0.23.0=cpu*' libnuma ninja 'cmake<4' \
    'setuptools<80' setuptools-scm wheel jinja2 regex pip
  unset PYTHONPATH OMP_NUM_THREADS # nproc would obey the second
  export PATH=$folder/bin:$PATH VLLM_TARGET_DEVICE=cpu
  local scratch=$folder/build
  mkdir -p "$scratch"
  # pip objects to the version "+cpu" only after it has unpacked the source.
  TMPDIR=$scratch pip download --quiet --no-clean --no-binary vllm --no-deps --no-build-isolation \
    --dest "$scratch" vllm==0.11.0 2>/dev/null || true
  mv "$scratch"/pip-download-*/vllm_* "$scratch/source"
  VLLM_CPU_DISABLE_AVX512=true MAX_JOBS=$(nproc) CMAKE_BUILD_TYPE=Release CPATH=$folder/include \
    LIBRARY_PATH=$folder/lib CMAKE_PREFIX_PATH=$folder \
    pip install --quiet --no-build-isolation --no-deps "$scratch/source"
  pip install --quiet --requirement "$scratch/source/requirements/common.txt" transformers==4.57.1 \
    numba==0.61.2 torch==2.8.0 'fastapi<0.120' 'openai<2.7' 'pydantic<2.13' 'mistral_common<1.9' \
    'opencv-python-headless<4.12'
  pip install --quiet --no-deps intel_extension_for_pytorch==2.8.0
  rm -rf "$scratch"
}

case $engine in
ollama) create 'ollama=0.24.0=cpu*' ;;
vllm) build_vllm ;;
mongodb) create mongodb=8.0.23 ;;
*) echo "The engine is ollama, vllm or mongodb." >&2 && exit 2 ;;
esac
touch "$folder/.installed"
