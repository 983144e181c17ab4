#include "runner/main.hpp"

int main(int argc, char** argv) { return interlink::runner::main(argc, argv); }
