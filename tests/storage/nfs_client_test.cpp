// Shows that the stand-in for NFS is as late and as racy as the other tests take it to be.
#include <gmock/gmock.h>

#include "storage/nfs_site.hpp"

namespace hpclaunch::test {
namespace {

TEST(NfsClient, RemembersMissingNamesListingsAttributesAndLinks) {
  EXPECT_EQ(on_two_hosts({.opening_refreshes_folder = false}, R"(
    printf 1 >a/file; ln -s old a/link
    look() { echo $(test -e $1/new && echo yes || echo no) $(ls $1) $(stat -c %s $1/file) $(readlink $1/link); }
    look b
    : >a/new; printf 23 >>a/file; ln -sfn other a/link; : >a/unasked
    look a; look b
    test -e b/unasked && echo 'a name that was never missed is found')"),
            "no file link 1 old\n"
            "yes file link new unasked 3 other\n"
            "no file link 1 old\n"
            "a name that was never missed is found\n");
}

TEST(NfsClient, ForgetsInTime) {
  EXPECT_EQ(on_two_hosts(
                {.cache_time = std::chrono::milliseconds(300), .opening_refreshes_folder = false},
                R"sh(
    printf 1 >a/file; test ! -e b/new; ls -l b >/dev/null
    : >a/new; printf 23 >>a/file
    until [[ -e b/new && $(ls b) == *new && $(stat -c %s b/file) == 3 ]]; do sleep 0.05; done
    echo seen)sh"),
            "seen\n");
}

TEST(NfsClient, AsksTheServerWhenAFileOrFolderIsOpened) {
  EXPECT_EQ(on_two_hosts({}, R"(
    printf 1 >a/file; cat b/file; test ! -e b/new
    printf 23 >>a/file; : >a/new
    stat -c ' %s' b/file; cat b/file; stat -c ' %s' b/file
    test -e b/new || echo missing; : <b; test -e b/new && echo found)"),
            "1 1\n123 3\nmissing\nfound\n");
}

// Each close sends a file's data, even that of a copied descriptor, so the writers are in Python.
TEST(NfsClient, KeepsWrittenDataUntilCloseOrSync) {
  EXPECT_EQ(on_two_hosts({}, R"sh(python3 -c "
import os
f = os.open('a/file', os.O_WRONLY | os.O_CREAT)
for data, act in (b'1', os.fstat), (b'2', os.fsync), (b'3', os.fstat), (b'4', os.close):
    os.write(f, data)
    act(f)
    print([open('b/file').read()], end='')")sh"),
            "['']['12']['12']['1234']");
}

TEST(NfsClient, SendsWrittenDataInTime) {
  EXPECT_EQ(on_two_hosts({.write_delay = std::chrono::milliseconds(200)}, R"sh(python3 -c "
import os, time
os.write(os.open('a/file', os.O_WRONLY | os.O_CREAT), b'sent')
while not open('b/file').read():
    time.sleep(0.05)
print(open('b/file').read())")sh"),
            "sent\n");
}

TEST(NfsClient, LetsTwoHostsAppendAtTheSamePlace) {
  EXPECT_EQ(on_two_hosts({}, R"(
    exec 4>>a/log 5>>b/log
    echo 'from the first' >&4; echo -n OVER >&5; echo 'again' >>a/log
    exec 4>&- 5>&-; cat server/log)"),
            "OVER the first\nagain\n");
}

TEST(NfsClient, LeavesItToTheServerWhoGetsAName) {
  EXPECT_EQ(on_two_hosts({}, R"sh(
    echo b >b/draft; echo b >b/other
    for name in linked made created moved; do test ! -e b/$name; done
    echo a >a/linked; mkdir a/made; echo a >a/created; echo a >a/moved
    link b/draft b/linked 2>&1 | grep -o 'File exists'
    mkdir b/made 2>&1 | grep -o 'File exists'
    (set -C; echo b >b/created) 2>&1 | grep -o -m1 exist
    mv b/other b/moved
    cat b/linked b/created a/moved)sh"),
            "File exists\nFile exists\nexist\na\na\nb\n");
}

TEST(NfsClient, ReportsSomeLinksThatWorkedAsFailed) {
  EXPECT_EQ(on_two_hosts({.lost_replies = 2}, R"(
    : >a/draft
    for n in 1 2 3 4; do link a/draft a/$n 2>/dev/null || echo -n "$n "; test b/$n -ef b/draft; done)"),
            "2 4 ");
}

}  // namespace
}  // namespace hpclaunch::test
