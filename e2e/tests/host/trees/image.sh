#!/bin/sh
# Makes an OCI layout in the present directory, and prints the digest of its index. The index has a
# three-layer image for this machine, and before it an image for another architecture.
set -eu
mkdir -p blobs/sha256 base/app/bin base/app/replaced base/etc middle/app/replaced top/app/bin other/app/bin
echo old >base/app/bin/tool
echo kept >base/app/kept
echo image >base/etc/hostname
touch base/app/deleted base/app/replaced/old middle/app/.wh.deleted middle/app/replaced/.wh..wh..opq
echo new >middle/app/replaced/new
echo tool >top/app/bin/tool
chmod 4755 top/app/bin/tool
ln -s /app/bin/tool top/app/absolute
ln -s ../../../etc/hostname top/app/outside
ln -s /app top/current
echo other >other/app/bin/tool

# Stores its input, and prints the fields of a descriptor with the media type $1.
blob() {
  cat >next
  sum=$(sha256sum <next | cut -c-64)
  printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' "$1" "$sum" "$(wc -c <next)"
  mv next "blobs/sha256/$sum"
}

# Takes an architecture and the layers' directories, and prints the image's descriptor.
image() {
  platform="\"os\":\"linux\",\"architecture\":\"$1\"" layers='' ids=''
  shift
  for layer; do
    tar --sort=name -cf "$layer.tar" -C "$layer" .
    ids="$ids,\"sha256:$(sha256sum <"$layer.tar" | cut -c-64)\""
    layers="$layers,{$(gzip <"$layer.tar" | blob layer.v1.tar+gzip)}"
    rm -r "$layer" "$layer.tar"
  done
  config=$(echo "{$platform,\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[${ids#,}]}}" | blob config.v1+json)
  manifest=$(echo "{\"schemaVersion\":2,\"config\":{$config},\"layers\":[${layers#,}]}" | blob manifest.v1+json)
  echo "{$manifest,\"platform\":{$platform}}"
}

images="$(image s390x other),$(image "$(dpkg --print-architecture)" base middle top)"
index=$(echo "{\"schemaVersion\":2,\"manifests\":[$images]}" | blob index.v1+json)
echo "{\"schemaVersion\":2,\"manifests\":[{$index}]}" >index.json
echo '{"imageLayoutVersion":"1.0.0"}' >oci-layout
grep -o 'sha256:[0-9a-f]*' index.json
