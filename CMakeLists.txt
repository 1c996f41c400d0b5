cmake_minimum_required(VERSION 3.20)
project(pinion VERSION 0.2.1 LANGUAGES C)

option(PINION_TESTS "Build the C tests" OFF)
option(PINION_WERROR "Treat warnings as errors" OFF)
option(PINION_FUZZ "Link the fuzz targets with libFuzzer; needs clang" OFF)
set(PINION_SANITIZE "" CACHE STRING "For -fsanitize, such as address,undefined or thread")

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_FLAGS_RELEASE -O2) # Keeps assertions, so that users run what the tests ran.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Threads REQUIRED)

if(PINION_SANITIZE)
  add_compile_options(-g1 -O1 -fsanitize=${PINION_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${PINION_SANITIZE})
endif()
if(PINION_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

file(GLOB_RECURSE files CONFIGURE_DEPENDS include/*.h src/*.h src/*.c src/*.toml)
set(sources ${files})
list(FILTER sources INCLUDE REGEX "\\.c$")
list(FILTER sources EXCLUDE REGEX "/src/cli/")

foreach(name version profiles)
  set(generated ${PROJECT_BINARY_DIR}/${name}.c)
  list(APPEND sources ${generated})
  add_custom_command(
    OUTPUT ${generated}
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DRELEASE=${PROJECT_VERSION}
            -DOUTPUT=${generated} -P ${PROJECT_SOURCE_DIR}/cmake/${name}.cmake
    DEPENDS ${files} cmake/${name}.cmake
    VERBATIM)
endforeach()

add_library(pinion_objects OBJECT ${sources})
target_include_directories(pinion_objects PUBLIC include src)
target_compile_definitions(pinion_objects PUBLIC _GNU_SOURCE)
set(warnings -Wall -Wextra -Wshadow $<$<BOOL:${PINION_WERROR}>:-Werror>)
target_compile_options(pinion_objects PUBLIC ${warnings} -ffp-contract=off)
# These let the interpreter's loops over lanes vectorise, and change no value.
target_compile_options(pinion_objects PRIVATE -ftree-vectorize -fno-math-errno -fno-trapping-math)
target_link_libraries(pinion_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(pinion_library SHARED)
set_target_properties(pinion_library PROPERTIES OUTPUT_NAME pinion)
target_link_libraries(pinion_library PRIVATE pinion_objects)
if(NOT PINION_SANITIZE) # A sanitizer's runtime belongs to the program.
  target_link_options(pinion_library PRIVATE LINKER:--no-undefined)
endif()

# The command sees only the public API, and finds the library beside itself.
file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(pinion ${command_sources})
target_compile_definitions(pinion PRIVATE _GNU_SOURCE)
target_include_directories(pinion PRIVATE include)
target_compile_options(pinion PRIVATE ${warnings})
target_link_libraries(pinion PRIVATE pinion_library)
set_target_properties(pinion PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)

foreach(target pinion_library pinion)
  if(SKBUILD)
    install(TARGETS ${target} DESTINATION pinion)
  elseif(NOT PINION_SANITIZE)
    # With PYTHONPATH=python, JAX runs whichever build was linked last.
    set(copy ${PROJECT_SOURCE_DIR}/python/pinion/$<TARGET_FILE_NAME:${target}>)
    add_custom_command(TARGET ${target} POST_BUILD VERBATIM
      COMMAND ${CMAKE_COMMAND} -E rm -f ${copy}
      COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:${target}> ${copy})
  endif()
endforeach()
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(PINION_TESTS)
  enable_testing()
  # An archive, so that each test links only the parts that it uses.
  add_library(pinion_archive STATIC)
  target_link_libraries(pinion_archive PUBLIC pinion_objects)
  file(GLOB tests CONFIGURE_DEPENDS tests/c/*_test.c)
  foreach(test IN LISTS tests)
    get_filename_component(name ${test} NAME_WE)
    add_executable(${name} ${test})
    target_link_libraries(${name} PRIVATE pinion_archive)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/tests)
  endforeach()
  set_tests_properties(runtime_test memory_test PROPERTIES RUN_SERIAL ON) # They fill the device.
  file(GLOB targets CONFIGURE_DEPENDS tests/fuzz/*.c)
  foreach(target IN LISTS targets)
    get_filename_component(name ${target} NAME_WE)
    if(PINION_FUZZ)
      add_executable(fuzz_${name} ${target})
      target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
      add_library(fuzz_${name} OBJECT ${target})
    endif()
    target_link_libraries(fuzz_${name} PRIVATE pinion_archive)
  endforeach()
  add_dependencies(pjrt_client_test pinion_library)
  foreach(name calls commands planning products)
    add_executable(${name}_benchmark benchmarks/${name}.c)
    target_link_libraries(${name}_benchmark PRIVATE pinion_archive)
  endforeach()
endif()
