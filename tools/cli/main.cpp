#include "hpclaunch/cli.hpp"

int main(int argc, char** argv) { return hpclaunch::cli::run(argc, argv); }
