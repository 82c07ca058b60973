# Only conda-forge packages the newest LLVM.
FROM condaforge/miniforge3 AS newest-llvm
RUN conda create --yes --prefix /opt/newest-llvm libllvm23

# The newest jaxlib needs Python 3.12, and some architectures need Debian 13's qemu.
FROM python:3.12-slim-trixie

# LLVM 19 is an older release to compare with; qemu and lld let --arch run other machines' code.
RUN apt-get update \
    && apt-get install -y --no-install-recommends llvm-19 lld qemu-user \
    && rm -rf /var/lib/apt/lists/*

# `--target llvm:23` finds a libLLVM in the active conda environment.
COPY --from=newest-llvm /opt/newest-llvm /opt/newest-llvm
ENV CONDA_PREFIX=/opt/newest-llvm

ARG EXTRAS=postgres,xla,iree,wasm,cluster
COPY pyproject.toml README.md /src/
COPY api /src/api
COPY compiler /src/compiler
COPY fuzzer /src/fuzzer
COPY hlofuzz /src/hlofuzz
COPY migrations /src/migrations
RUN pip install --no-cache-dir "/src[${EXTRAS}]" && rm -rf /src

RUN useradd --create-home --uid 10001 hlofuzz
USER hlofuzz
WORKDIR /home/hlofuzz
ENTRYPOINT ["fuzz"]
CMD ["--help"]
