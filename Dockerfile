# One image for the gateway, the example skills and the operator's commands.
FROM python:3.11-slim AS build
ARG EXTRAS=gateway,adapters
WORKDIR /src
COPY pyproject.toml requirements.txt README.md LICENSE ./
COPY skillway skillway
COPY discovery discovery
COPY gateway gateway
COPY protos protos
COPY skill_services skill_services
RUN python -m venv /opt/skillway \
 && /opt/skillway/bin/pip install --no-cache-dir --constraint requirements.txt ".[${EXTRAS}]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home skillway \
 && install --directory --owner skillway --group skillway /data
COPY --from=build /opt/skillway /opt/skillway
ENV PATH=/opt/skillway/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
EXPOSE 8080 50051
ENTRYPOINT ["skillway"]
CMD ["--help"]
