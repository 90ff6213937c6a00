#!/usr/bin/env bash
# The release script refuses, before it builds anything, what would make a wrong release.
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/common.sh"

mkdir -p repository/{tools,kernels}
cd repository
cp "$checkout/tools/release.sh" tools
echo 1.10.0 >kernels/VERSION
git init --quiet
git add --all
git -c user.name=test -c user.email=test@example.org commit --quiet --message=First
git tag v1.10.0
expect_output 2 usage tools/release.sh v2
expect_output 2 "is older than 1.10.0" tools/release.sh 1.9.0 --dry-run
expect_output 2 "released already" tools/release.sh 1.10.0
touch stray
expect_output 2 "your changes" tools/release.sh 1.11.0
