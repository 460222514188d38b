FROM python:3.11.13-bookworm AS build
# The trainer's image is built with EXTRAS=postgres,train.
ARG EXTRAS=postgres
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY shared shared
COPY services services
RUN python -m venv /opt/otofleet \
    && /opt/otofleet/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.11.13-slim-bookworm
RUN useradd --uid 10001 --no-create-home otofleet && install -d -o otofleet -m 700 /data
COPY --from=build /opt/otofleet /opt/otofleet
ENV PATH=/opt/otofleet/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba OTOFLEET_DATA_DIR=/data
USER 10001
ENTRYPOINT ["otofleet"]
CMD ["--help"]
