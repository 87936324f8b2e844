# One library, built as Serrate's are. The test writes its sources.
cmake_minimum_required(VERSION 3.25)
project(Rooms LANGUAGES CXX)
include("${SERRATE}/cmake/SerrateTargets.cmake")
serrate_add_plain_library(SerrateLayout SOURCES lib/Layout/Mesh.cpp)
