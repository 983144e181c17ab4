#include "cli/main.hpp"

int main(int argc, char** argv) { return interlink::cli::main(argc, argv); }
