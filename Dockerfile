FROM python:3.11-slim-bookworm

# LLVM 19 is a second target; qemu and lld let --arch run AArch64 and RISC-V code.
RUN apt-get update \
    && apt-get install -y --no-install-recommends llvm-19 lld qemu-user \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=postgres,xla,cluster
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
