# From the top of the checkout:
#   docker build -f docker/Dockerfile -t interlink-htcondor .
#   docker build -f docker/Dockerfile -t interlink-htcondor-pool --target pool .

FROM debian:13-slim AS build
COPY docker/install-packages.sh docker/packages.txt /src/docker/
RUN /src/docker/install-packages.sh build && /src/docker/install-packages.sh cross
COPY CMakeLists.txt /src/
COPY app /src/app
COPY cmake /src/cmake
COPY conf/chart/templates/access.yaml /src/conf/chart/templates/
COPY lib /src/lib
RUN cmake -S /src -B /build -G Ninja -DINTERLINK_STATIC=ON \
 && cmake --build /build --parallel "$(nproc)" \
 && strip /build/bin/* \
 && /src/cmake/other-runner.sh /src /build

# Debian 13 has no Apptainer. This one works only at the path where it is installed.
FROM mambaorg/micromamba:2 AS apptainer
USER root
RUN micromamba create --yes --prefix /opt/apptainer --override-channels --channel conda-forge apptainer=1.4.5

FROM debian:13-slim AS htcondor
COPY docker/install-packages.sh docker/packages.txt /usr/local/share/interlink-htcondor/
# A signing key that HTCondor's package made would be shared by every copy of the image.
RUN /usr/local/share/interlink-htcondor/install-packages.sh runtime \
 && rm -f /etc/condor/passwords.d/* \
 && useradd --uid 1000 --user-group --create-home --home-dir /var/lib/interlink-htcondor interlink

# The manager, submit and execute nodes. `interlink-htcondor pool manifests` supplies their commands.
FROM htcondor AS pool
COPY --from=apptainer /opt/apptainer /opt/apptainer
RUN /usr/local/share/interlink-htcondor/install-packages.sh pool \
 && ln -s /opt/apptainer/bin/apptainer /usr/local/bin/
USER 1000:1000
EXPOSE 9618

FROM htcondor AS plugin
COPY --from=build /build/bin/ /usr/local/bin/
COPY conf/kubernetes/SidecarConfig.yaml /etc/interlink-htcondor/
COPY CHANGELOG.md /usr/local/share/interlink-htcondor/
WORKDIR /etc/interlink-htcondor
USER 1000:1000
VOLUME /var/lib/interlink-htcondor
HEALTHCHECK --timeout=10s CMD curl --fail --silent --show-error "http://127.0.0.1:${SIDECARPORT:-8000}/healthz"
ENTRYPOINT ["interlink-htcondor"]
