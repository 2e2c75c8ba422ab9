// Runs `pulumi up` in this directory's stack, with the module that the argument names as the program.
const { LocalWorkspace } = require("@pulumi/pulumi/automation");

async function main() {
  const program = async () => ({ ...require(process.argv[2]) });
  const stack = await LocalWorkspace.selectStack({ stackName: "test", projectName: "orders", program }, { workDir: "." });
  await stack.up({ onOutput: console.log });
}

main();
