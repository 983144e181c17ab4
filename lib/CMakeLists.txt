interlink_module(base)
interlink_module(kube USES base)
interlink_module(journal USES kube)
interlink_module(os USES base)
interlink_module(settings USES kube)
interlink_module(config USES settings LIBRARIES os yaml::${linkage} re2)
interlink_module(plan USES settings)
interlink_module(lifecycle USES plan journal)
interlink_module(web USES os LIBRARIES mbedtls::static Boost::url)
interlink_module(probe USES journal web LIBRARIES nghttp2::static)
interlink_module(image USES journal web LIBRARIES archive::static mbedtls::static)
interlink_module(container USES kube os)
interlink_module(runner USES lifecycle probe image container)
interlink_module(condor USES plan os LIBRARIES openssl::static)
interlink_module(pods USES condor journal probe)
interlink_module(http USES os)
interlink_module(node USES condor config LIBRARIES yaml::${linkage} re2)
interlink_module(api USES http pods node)
interlink_module(pool USES config os LIBRARIES yaml::${linkage} openssl::static)
interlink_module(cli USES api pool LIBRARIES CLI11::CLI11 yaml::${linkage})

# spdlog and fmt are used as headers, since distributions ship no archives of them.
target_include_directories(cli SYSTEM PRIVATE $<TARGET_PROPERTY:spdlog::spdlog,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(cli PRIVATE SPDLOG_USE_STD_FORMAT INTERLINK_VERSION="${PROJECT_VERSION}")

# Beast 1.83 asserts, wrongly, that the end of a chunked body arrives in one piece.
foreach(module http web cli)
  target_compile_definitions(${module} PRIVATE BOOST_DISABLE_ASSERTS)
endforeach()

# These hold a library's own sources.
set_source_files_properties(base/json.cpp os/asio.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
