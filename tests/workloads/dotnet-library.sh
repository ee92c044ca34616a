#!/bin/sh
# Builds one C# library three ways: its PDB beside it, embedded in it with the source, and in a symbol package.
set -eu
export DOTNET_CLI_HOME="$PWD" DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
export DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1
mkdir library
cd library
cat >Sum.cs <<'CS'
public static class Sum {
    public static long Of(long[] values) {
        // Only the next three lines have code.
        long total = 0;
        foreach (var value in values) total += value;
        return total;
    }
}
CS
echo "{\"documents\": {\"$PWD/*\": \"https://raw.githubusercontent.com/o/r/c0/*\"}}" >links.json
echo '<configuration><packageSources><clear /></packageSources></configuration>' >nuget.config
cat >library.csproj <<XML
<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <TargetFramework>net$(dotnet --version | cut -d. -f1).0</TargetFramework>
    <SourceLink>$PWD/links.json</SourceLink>
    <EnableSourceControlManagerQueries>false</EnableSourceControlManagerQueries>
    <NuGetAudit>false</NuGetAudit>
  </PropertyGroup>
</Project>
XML
dotnet build --disable-build-servers -c Release -o ../embedded -p:DebugType=embedded -p:EmbedAllSources=true
rm -r obj
dotnet build --disable-build-servers -c Release -o ../beside
dotnet pack --disable-build-servers -c Release -o ../packed -p:IncludeSymbols=true -p:SymbolPackageFormat=snupkg
cp bin/Release/*/library.dll ../packed
