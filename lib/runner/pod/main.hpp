#pragma once

namespace interlink::runner {

/// With no arguments, runs the pod whose plan is in the working directory, and returns its result.
int main(int argc, char** argv);

}  // namespace interlink::runner
