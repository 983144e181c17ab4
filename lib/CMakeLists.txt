# Both programs.
interlink_module(common/util)
interlink_module(common/io USES common/util LIBRARIES ${boost_process})
# Asio's addresses are compiled in common/io.
interlink_module(common/net USES common/util LIBRARIES common-io)
interlink_module(common/netlink USES common/util common/io common/net)
interlink_module(common/k8s USES common/util)
interlink_module(common/plan USES common/util common/k8s LIBRARIES Boost::url)
interlink_module(common/journal USES common/util common/k8s)
interlink_module(common/http_client USES common/util common/io LIBRARIES mbedtls::static sodium::static Boost::url)
interlink_module(common/probe
  USES common/util common/io common/k8s common/journal common/http_client
  LIBRARIES nghttp2::static)
interlink_module(common/link USES common/util common/io common/journal common/http_client)
interlink_module(common/packet_link USES common/util common/io common/net)

# In the job, on an execute machine.
interlink_module(runner/image
  USES common/util common/io common/k8s common/http_client
  LIBRARIES archive::static mbedtls::static)
interlink_module(runner/shim USES common/util common/io common/k8s)
interlink_module(runner/lifecycle USES common/util common/plan common/journal runner/shim)
interlink_module(runner/htcondor USES common/util common/io common/plan common/journal common/link runner/shim)
interlink_module(runner/volumes
  USES common/util common/io common/plan runner/image runner/htcondor
  LIBRARIES archive::static)
interlink_module(runner/apptainer USES common/util common/io runner/lifecycle runner/image runner/htcondor runner/volumes)
interlink_module(runner/gateway USES common/util common/io common/net common/netlink common/k8s)
interlink_module(runner/cluster
  USES common/util common/io common/net common/netlink common/http_client common/packet_link runner/gateway)
interlink_module(runner/network
  USES common/io common/net common/k8s common/plan common/journal common/http_client common/probe common/link
       runner/htcondor runner/gateway runner/cluster)
interlink_module(runner/pod
  USES common/util common/io common/probe common/link common/packet_link runner/lifecycle runner/image
       runner/shim runner/htcondor runner/volumes runner/apptainer runner/network)

# On an access point, or in a pod of the cluster.
interlink_module(daemon/config
  USES common/util common/io common/net common/k8s common/plan common/http_client
  LIBRARIES yaml::${linkage} re2 Boost::url)
interlink_module(daemon/planner USES common/util common/k8s common/plan daemon/config)
interlink_module(daemon/jobs/state USES common/util common/journal daemon/planner)
interlink_module(daemon/jobs/store USES common/util common/io daemon/jobs/state)
interlink_module(daemon/htcondor/tools USES common/util common/io daemon/config LIBRARIES openssl::static)
interlink_module(daemon/htcondor/schedd
  USES common/util common/io common/plan daemon/config daemon/planner daemon/jobs/state daemon/htcondor/tools)
interlink_module(daemon/htcondor/capacity
  USES common/util common/io daemon/config daemon/planner daemon/htcondor/tools
  LIBRARIES yaml::${linkage} re2)
interlink_module(daemon/jobs/journals
  USES common/util common/io common/journal common/link daemon/config daemon/jobs/store daemon/htcondor/schedd)
interlink_module(daemon/jobs/pods
  USES common/util common/io common/journal common/probe daemon/jobs/state daemon/jobs/store daemon/htcondor/schedd
       daemon/jobs/journals)
interlink_module(daemon/tls USES common/util common/io LIBRARIES openssl::static)
interlink_module(daemon/server USES common/util common/io daemon/tls)
interlink_module(daemon/links
  USES common/util common/io common/http_client common/link daemon/jobs/state daemon/jobs/pods daemon/tls
       daemon/server)
interlink_module(daemon/k8s_client USES common/util common/io common/http_client daemon/config daemon/tls)
interlink_module(daemon/network
  USES common/util common/net common/packet_link daemon/config daemon/links daemon/k8s_client)
interlink_module(daemon/volumes
  USES common/util common/io daemon/config daemon/planner daemon/htcondor/schedd daemon/jobs/pods daemon/k8s_client)
interlink_module(daemon/frontends/interlink USES common/util daemon/htcondor/capacity daemon/jobs/pods daemon/server)
interlink_module(daemon/frontends/admin USES common/util common/http_client daemon/links daemon/frontends/interlink)
interlink_module(daemon/frontends/kubelet
  SUBDIRECTORIES node pods status server
  USES common/util common/io common/k8s common/plan common/http_client common/link daemon/config daemon/planner daemon/jobs/state
       daemon/htcondor/tools daemon/htcondor/schedd daemon/htcondor/capacity daemon/jobs/pods daemon/tls daemon/server
       daemon/links daemon/k8s_client daemon/network daemon/volumes
  LIBRARIES zlib::static)

# On each real node of the cluster.
interlink_module(agent
  USES common/util common/io common/net common/netlink common/http_client common/link common/packet_link daemon/tls
       daemon/k8s_client)

# The commands, of which `serve` puts the daemon together.
interlink_module(cli/pool USES common/util common/io common/k8s daemon/config daemon/tls LIBRARIES yaml::${linkage})
interlink_module(cli/serve
  USES common/util common/io common/plan daemon/config daemon/htcondor/schedd daemon/htcondor/capacity daemon/server
       daemon/links daemon/jobs/store daemon/frontends/interlink daemon/frontends/admin daemon/frontends/kubelet cli/pool)
interlink_module(cli
  USES common/util common/io common/plan common/http_client common/link daemon/config daemon/planner daemon/htcondor/tools
       daemon/htcondor/schedd daemon/htcondor/capacity daemon/jobs/pods daemon/links daemon/k8s_client daemon/network
       daemon/jobs/state daemon/jobs/store daemon/volumes
       daemon/frontends/admin daemon/frontends/kubelet agent cli/pool cli/serve
  LIBRARIES CLI11::CLI11 yaml::${linkage})

interlink_finish_modules()

# `join` grants what the chart does.
set(access_file ${PROJECT_SOURCE_DIR}/conf/chart/templates/access.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${access_file})
file(READ ${access_file} access_template)
configure_file(${PROJECT_SOURCE_DIR}/cmake/access-template.cpp.in access_template.cpp @ONLY)
target_sources(cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/access_template.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/access_template.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# spdlog and fmt are used as headers, since distributions ship no archives of them.
target_include_directories(cli-serve SYSTEM PRIVATE $<TARGET_PROPERTY:spdlog::spdlog,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(cli-serve PRIVATE SPDLOG_USE_STD_FORMAT)
foreach(module cli daemon-frontends-kubelet)
  target_compile_definitions(${module} PRIVATE INTERLINK_VERSION="${PROJECT_VERSION}")
endforeach()

# Every job carries the runner, which mostly waits: its size counts for more than its speed.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT INTERLINK_SANITIZE)
  foreach(module common-http_client common-probe common-link common-packet_link runner-lifecycle runner-image runner-shim runner-htcondor
                 runner-volumes runner-apptainer runner-gateway runner-cluster runner-network runner-pod)
    target_compile_options(${module} PRIVATE -Os)
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
      # -Os would copy the link's packets with an instruction that is several times slower than memcpy.
      target_compile_options(${module} PRIVATE -mstringop-strategy=libcall)
    endif()
  endforeach()
endif()

# See common/http_client/chachapoly.cpp. It takes effect where Mbed TLS is linked from its archives.
foreach(function mbedtls_chachapoly_encrypt_and_tag mbedtls_chachapoly_auth_decrypt)
  target_link_options(common-http_client INTERFACE LINKER:--wrap=${function} LINKER:--undefined=__wrap_${function})
endforeach()

# Beast 1.83 asserts, wrongly, that the end of a chunked body arrives in one piece.
foreach(module daemon-server common-http_client)
  target_compile_definitions(${module} PRIVATE BOOST_DISABLE_ASSERTS)
endforeach()

# These hold a library's own sources.
set_source_files_properties(common/util/json.cpp common/io/asio.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
