// An ordinary Vercel AI SDK program. It reads OPENAI_BASE_URL and OPENAI_API_KEY.
import { openai } from "@ai-sdk/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const weather = tool({
  description: "Gives the temperature.",
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => `-3 in ${city}`,
});
const output = Output.object({ schema: z.object({ city: z.string(), coat: z.boolean() }) });

async function run(name) {
  const common = { model: openai(name), prompt: "Coat?", maxRetries: 0 };
  const withTools = { ...common, tools: { weather }, stopWhen: stepCountIs(5) };

  const whole = await generateText(withTools);
  const unstored = await generateText({
    ...withTools,
    providerOptions: { openai: { store: false } },
  });

  const stream = streamText(withTools);
  let streamed = "";
  for await (const part of stream.fullStream) {
    if (part.type === "error") throw part.error;
    if (part.type === "text-delta") streamed += part.text;
  }

  const typed = await generateText({ ...withTools, output });
  let last;
  for await (last of streamText({ ...common, output }).partialOutputStream);

  return {
    texts: [whole.text, unstored.text, await stream.text],
    steps: [whole.steps.length, unstored.steps.length, (await stream.steps).length],
    streamed,
    finish: await stream.finishReason,
    counted: (await stream.totalUsage).totalTokens > 0,
    objects: [typed.output, last],
  };
}

console.log(JSON.stringify(await run(process.argv[2])));
