#include "runner/pod/main.hpp"

int main(int argc, char** argv) { return interlink::runner::main(argc, argv); }
