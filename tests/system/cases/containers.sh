# shellcheck shell=bash
# docker_container, docker_image and docker_network, with Podman and an image that is made here.

# This is a container already, and may make no device files: its containers share its few.
printf '[containers]\ncgroups="disabled"\ndefault_ulimits=[]\ndefault_sysctls=[]\nkeyring=false\nvolumes=["/dev:/dev"]
[engine]\ncgroup_manager="cgroupfs"\nevents_logger="none"\n[network]\nnetwork_backend="netavark"\n' >/etc/containers/containers.conf
printf '[storage]\ndriver="vfs"\nrunroot="/run/containers"\ngraphroot="/var/lib/containers"\n' >/etc/containers/storage.conf

tree=$(mktemp -d)
mkdir "$tree/bin" && cp /bin/busybox "$tree/bin"
for applet in sh sleep; do ln -s busybox "$tree/bin/$applet"; done
make_image() {
    echo "$1" >"$tree/version"
    tar -C "$tree" -c . | podman import --quiet - localhost/tiny:1 >/dev/null
}
about() {
    podman container inspect --format "$1" app
}

make_image one
podman save --quiet --output /srv/salt/tiny.tar localhost/tiny:1
converges docker_image.absent name=localhost/tiny:1
converges docker_image.present name=localhost/tiny tag=1 load=salt://tiny.tar

converges docker_network.present name=inner subnet=10.77.0.0/24 labels='{role: test}'
converges docker_network.present name=inner subnet=10.78.0.0/24 gateway=10.78.0.1 internal=True

app=(docker_container.running name=app image=localhost/tiny:1 shutdown_timeout=0)
sleeps=(command='sleep 1000' binds='["/srv/salt:/data:ro"]' restart_policy=always)
converges "${app[@]}" "${sleeps[@]}" environment='{WORD: hush, LINES: "a\nb"}' network_mode=none
holds not grep -q hush /run/applied
prints $'hush a\nb' podman exec app sh -c "test -e /data/tiny.tar && echo \"\$WORD \$LINES\""
inside=("${app[@]}" "${sleeps[@]}" networks='[{inner: [{ipv4_address: 10.78.0.9}]}]')
converges "${inside[@]}"
prints 10.78.0.9 about '{{.NetworkSettings.Networks.inner.IPAddress}}'
make_image two
converges "${inside[@]}"
reported '"image": {"old"'

first=$(about '{{.Id}}')
holds not call state.single "${app[@]}" command=missing network_mode=none
holds not call state.single "${app[@]}" command='sleep 1' restart_policy=sometimes
prints "$first running" about '{{.Id}} {{.State.Status}}'
prints app podman ps --all --format '{{.Names}}'
refuses "'colour' of docker_container.running is not supported" "${app[@]}" colour=blue

printf 'poke: test.succeed_with_changes
app: {docker_container.running: [image: "localhost/tiny:1", command: sleep 1000, network_mode: none, shutdown_timeout: 0, watch: [poke]]}\n' >/srv/salt/watch.sls
returns replaced state.apply watch
returns '"forced": true' state.apply watch

refuses 'set force' docker_container.absent name=app
converges docker_container.stopped name=app shutdown_timeout=0
converges docker_container.absent name=app
converges docker_network.absent name=inner

recipe=$(mktemp -d)
printf 'FROM localhost/tiny:1\nARG WORD\nLABEL word=%s\n' "\$WORD" >"$recipe/Dockerfile"
converges docker_image.present name=localhost/built build="$recipe" buildargs='{WORD: hush}'
prints hush podman image inspect --format '{{.Labels.word}}' localhost/built
